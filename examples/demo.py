"""Gives a copy of the example project a history, sweeps both its platforms, and writes its report.

usage: demo.py [REPORT.html]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

EXAMPLE = Path(__file__).with_name("stats")
LINES = (EXAMPLE / "waives.txt").read_text().splitlines(keepends=True)
# Days ago, the message, and how many lines the list has afterwards.
HISTORY = [
    (210, "Waive the first failures", 3),
    (170, "Waive more", 5),
    (120, "Unwaive after one pass", 4),
    (95, "Waive it again", 6),
    (40, "Waive the rest", len(LINES)),
    (12, "Fixes https://example.com/bugs/11", len(LINES)),
]
IDENTITY = "-c user.name=demo -c user.email=demo@example.invalid -c commit.gpgsign=false".split()


def git(project, *arguments):
    subprocess.run(["git", *IDENTITY, *arguments], cwd=project, check=True)


def unwaive(project, *arguments):
    print(f"\n$ unwaive {' '.join(arguments)}", flush=True)
    command = [sys.executable, "-m", "unwaive", *arguments]
    subprocess.run(command, cwd=project, env=os.environ | {"CI": ""}, check=True)


def write_history(project):
    git(project, "init", "-q")
    for days, message, length in HISTORY:
        (project / "waives.txt").write_text("".join(LINES[:length]))
        date = datetime.now(UTC) - timedelta(days)
        git(project, "add", "-A")
        git(project, "commit", "-qm", message, "--allow-empty", f"--date={date}")


def main():
    report = Path(sys.argv[1] if sys.argv[1:] else "demo.html").resolve()
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "stats")
        shutil.copytree(EXAMPLE, project, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        if shutil.which("git"):
            write_history(project)
        unwaive(project, "list")
        unwaive(project, "sweep", "--platform", "single")
        unwaive(project, "sweep", "--platform", "double")
        unwaive(project, "report", "--output", str(report))
        unwaive(project, "sweep", "--no-run", "--apply")
        unwaive(project, "list")


if __name__ == "__main__":
    main()
