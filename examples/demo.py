"""Gives a copy of the example project a history, sweeps it on both of its platforms, and writes its report.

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
REPORT = Path(sys.argv[1] if sys.argv[1:] else "demo.html").resolve()
LINES = (EXAMPLE / "waives.txt").read_text().splitlines(keepends=True)
# Days ago, the message, and the lines of the list that are there afterwards.
HISTORY = [
    (210, "Waive the first failures", [0, 1, 2]),
    (170, "Waive more", [0, 1, 2, 3, 4]),
    (120, "Unwaive after one pass", [0, 1, 2, 3]),
    (95, "Waive it again", [0, 1, 2, 3, 4, 5]),
    (40, "Waive the rest", range(len(LINES))),
    (12, "Fixes https://example.com/bugs/11", range(len(LINES))),
]


def git(*arguments):
    identity = [
        "-c",
        "user.name=demo",
        "-c",
        "user.email=demo@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    subprocess.run(["git", *identity, *arguments], cwd=copy, check=True)


def unwaive(*arguments):
    print(f"\n$ unwaive {' '.join(arguments)}", flush=True)
    subprocess.run(
        [sys.executable, "-m", "unwaive", *arguments],
        cwd=copy,
        env=os.environ | {"CI": ""},
        check=True,
    )


with tempfile.TemporaryDirectory() as folder:
    copy = Path(
        shutil.copytree(
            EXAMPLE, Path(folder, "stats"), ignore=shutil.ignore_patterns(".*", "__pycache__")
        )
    )
    if shutil.which("git"):
        git("init", "-q")
        for days, message, numbers in HISTORY:
            (copy / "waives.txt").write_text("".join(LINES[number] for number in numbers))
            git("add", "-A")
            git(
                "commit",
                "-qm",
                message,
                "--allow-empty",
                f"--date={datetime.now(UTC) - timedelta(days)}",
            )
    unwaive("list")
    unwaive("sweep", "--platform", "single")
    unwaive("sweep", "--platform", "double")
    unwaive("report", "--output", str(REPORT))
    unwaive("sweep", "--no-run", "--apply")
    unwaive("list")
