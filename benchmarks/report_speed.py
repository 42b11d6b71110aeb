"""`report` against `list`, for 10,000 waivers on 6 platforms, as the store fills.

usage: report_speed.py [FOLDER]    to keep the project there
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from timing import UNWAIVE, best_of, seconds, show

WAIVERS = 10_000
PER_FILE = 100
PLATFORMS = ["A10", "A100", "B200", "H100", "H20", "L40S"]
GIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]


def write_project(folder):
    lines = [
        f"test_{n // PER_FILE}.py::test_{n} SKIP (https://example.com/bugs/{n // 4})\n"
        for n in range(WAIVERS)
    ]
    (folder / "waives.txt").write_text("".join(lines))
    (folder / "unwaive.toml").write_text(f"platforms = {PLATFORMS}\n")
    for first in range(0, WAIVERS, PER_FILE):
        source = "".join(f"def test_{n}(): assert id\n" for n in range(first, first + PER_FILE))
        (folder / f"test_{first // PER_FILE}.py").write_text(source)
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "start"]):
        subprocess.run([*GIT, *arguments], cwd=folder, check=True)


def store_failures(folder, numbers):
    case = '<testcase classname="test_{}" name="test_{}"><failure message="no"/></testcase>'
    cases = "".join(case.format(n // PER_FILE, n) for n in numbers)
    (folder / "r.xml").write_text(f"<testsuite>{cases}</testsuite>")
    for platform in PLATFORMS:
        seconds([*UNWAIVE, "ingest", "r.xml", "--platform", platform], folder)


def measure(folder, title):
    print(title)
    times = best_of(
        3,
        list=lambda: seconds([*UNWAIVE, "list"], folder),
        report=lambda: seconds([*UNWAIVE, "report", "--output", "r.html"], folder),
    )
    show(times, "list")


with tempfile.TemporaryDirectory() as temporary:
    project = Path(sys.argv[1] if sys.argv[1:] else temporary)
    write_project(project)
    measure(project, "no results")
    store_failures(project, range(WAIVERS // 10))
    measure(project, "a result on each platform for a tenth of the waivers")
    store_failures(project, range(WAIVERS // 10, WAIVERS))
    measure(project, "and for all")
