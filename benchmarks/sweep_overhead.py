"""A first sweep of 100 fixed tests, against plain pytest running the same 14 rounds."""

import shutil
import tempfile
from pathlib import Path

from timing import PYTEST, UNWAIVE, best_of, seconds, show

FILES = 10
FUNCTIONS = 10
ROUNDS = 14


def compare(root, seconds_each):
    source = "import time\n" + "".join(
        f"def test_{n}(): time.sleep({seconds_each})\n" for n in range(FUNCTIONS)
    )
    for file in range(FILES):
        (root / f"test_{file}.py").write_text(source)
    tests = [f"test_{file}.py::test_{n}" for file in range(FILES) for n in range(FUNCTIONS)]

    def sweep():
        shutil.rmtree(root / ".unwaive", ignore_errors=True)
        (root / "waives.txt").write_text("".join(f"{test} SKIP\n" for test in tests))
        taken = seconds([*UNWAIVE, "sweep", "--apply"], root)
        assert not (root / "waives.txt").read_text()
        return taken

    print(f"tests of {seconds_each} s:")
    show(
        best_of(5, pytest=lambda: sum(seconds(PYTEST, root) for _ in range(ROUNDS)), sweep=sweep),
        "pytest",
    )


for seconds_each in (0, 0.01):
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder), seconds_each)
