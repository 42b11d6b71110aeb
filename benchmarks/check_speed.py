"""`check` against `pytest --collect-only` of the same files.

usage: check_speed.py IDS TEST_ROOT PYTHON

IDS has a test id at the end of each line, after any tab. PYTHON is an interpreter that can import
the suite. pytest has a cache too, of rewritten test files. It is emptied for the cold run.
"""

import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

from timing import UNWAIVE, best_of, peak_megabytes, seconds, show

ids_file = Path(sys.argv[1])
root = Path(sys.argv[2]).resolve()
python = sys.argv[3]
tests = [line.rpartition("\t")[2] for line in ids_file.read_text().splitlines() if "::" in line]
paths = sorted(
    path for path in {test.partition("::")[0] for test in tests} if (root / path).exists()
)

with tempfile.TemporaryDirectory() as folder:

    def checking(name, scopes, *options):
        lines = [
            f"{scope}{test} SKIP (https://example.com/1)\n" for scope in scopes for test in tests
        ]
        Path(folder, name).write_text("".join(lines))
        return partial(
            seconds, [*UNWAIVE, "check", "--waivers", name, "--test-root", root, *options], folder
        )

    ten = [f"full:py3{n}/" for n in range(10)]
    contenders = {
        "cold": checking("one.txt", [""], "--no-cache"),
        "warm": checking("one.txt", [""]),
        "cold, 10 x list": checking("ten.txt", ten, "--no-cache"),
        "warm, 10 x list": checking("ten.txt", ten),
    }
    times = best_of(4, **contenders)
    print(f"peak memory of check: {peak_megabytes()} MB")
    collect = partial(
        seconds,
        [python, "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider", *paths],
        root,
    )
    for compiled in root.rglob("__pycache__/*-pytest-*.pyc"):
        compiled.unlink()
    times |= {"pytest, cold": collect(), "pytest, warm": collect()}
    show(times, "cold")
    for ours, theirs in product(("cold", "warm"), repeat=2):
        ratio = times[f"pytest, {theirs}"] / times[ours]
        print(f"{ours} check is {ratio:.1f} times faster than {theirs} pytest")
