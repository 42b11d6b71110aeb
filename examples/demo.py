"""Sweeps a copy of the example project on both of its platforms, and shows what changed in its list."""

import difflib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLE = Path(__file__).with_name("stats")

with tempfile.TemporaryDirectory() as folder:
    copy = Path(shutil.copytree(EXAMPLE, Path(folder, "stats"), ignore=shutil.ignore_patterns(".*", "__pycache__")))
    for command in ("list", "sweep --platform single", "sweep --platform double --apply"):
        print(f"\n$ unwaive {command}", flush=True)
        subprocess.run(
            [sys.executable, "-m", "unwaive", *command.split()], cwd=copy, env=os.environ | {"CI": ""}, check=True
        )
    before, after = ((root / "waives.txt").read_text().splitlines() for root in (EXAMPLE, copy))
    print("", *difflib.unified_diff(before, after, "waives.txt, before", "waives.txt, after", lineterm=""), sep="\n")
