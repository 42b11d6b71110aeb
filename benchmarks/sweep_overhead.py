"""What a sweep costs beside plain pytest, and what it gains from a second process."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from timing import PYTEST, UNWAIVE, best_of, seconds, show

RUNS_OF_A_PROOF = 16  # fifteen apart, and one among the neighbours


def write_tests(root, files, functions, seconds_each):
    """Gives their ids."""
    source = "import time\n" + "".join(
        f"def test_{n}(): time.sleep({seconds_each})\n" for n in range(functions)
    )
    for file in range(files):
        (root / f"test_{file}.py").write_text(source)
    return [f"test_{file}.py::test_{n}" for file in range(files) for n in range(functions)]


def first_sweep(root, tests, *flags):
    shutil.rmtree(root / ".unwaive", ignore_errors=True)
    (root / "waives.txt").write_text("".join(f"{test} SKIP\n" for test in tests))
    taken = seconds([*UNWAIVE, "sweep", *flags], root)
    assert "--apply" not in flags or not (root / "waives.txt").read_text()
    return taken


def whole_proof(root, seconds_each):
    tests = write_tests(root, 10, 10, seconds_each)
    print(f"a whole proof of 100 tests of {seconds_each} s:")

    def plain_runs():
        return sum(seconds(PYTEST, root) for _ in range(RUNS_OF_A_PROOF))

    sweep = partial(first_sweep, root, tests, "--apply")
    show(best_of(3, pytest=plain_runs, sweep=sweep), "pytest")


def quick_look(root):
    tests = write_tests(root, 10, 10, 0.1)
    print("--once, on 100 tests of 0.1 s:")
    once = partial(first_sweep, root, tests, "--once")
    show(best_of(2, pytest=partial(seconds, PYTEST, root), once=once), "pytest")


def side_by_side(root):
    tests = write_tests(root, 2, 2, 1)
    print("a whole proof of 4 tests of 1 s:")
    sweep = partial(first_sweep, root, tests, "--apply", "--jobs")
    show(best_of(1, one_job=partial(sweep, "1"), two_jobs=partial(sweep, "2")), "one_job")


def look_side_by_side(root):
    tests = write_tests(root, 4, 5, 1)
    print("--once, on 20 tests of 1 s:")
    sweep = partial(first_sweep, root, tests, "--once", "--jobs")
    show(best_of(1, one_job=partial(sweep, "1"), two_jobs=partial(sweep, "2")), "one_job")


COMPARISONS = (
    partial(whole_proof, seconds_each=0),
    partial(whole_proof, seconds_each=0.01),
    quick_look,
    side_by_side,
    look_side_by_side,
)
for compare in COMPARISONS:
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder))
