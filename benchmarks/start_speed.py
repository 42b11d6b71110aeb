"""How long the command takes to start, against `pytest --version`.

The list has 400 lines, and is in git.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import UNWAIVE, best_of, seconds, show

COMMANDS = {
    "pytest --version": [sys.executable, "-m", "pytest", "--version"],
    "unwaive --version": [*UNWAIVE, "--version"],
    "unwaive list": [*UNWAIVE, "list"],
}

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "waives.txt").write_text(
        "".join(f"a.py::test_{n} SKIP (https://example.com/{n})\n" for n in range(400))
    )
    for words in (
        "init -q",
        "add -A",
        "-c user.name=c -c user.email=c@example.invalid commit -qm start",
    ):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)
    show(
        best_of(15, **{name: partial(seconds, each, folder) for name, each in COMMANDS.items()}),
        "pytest --version",
    )
