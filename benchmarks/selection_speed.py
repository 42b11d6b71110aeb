"""`plan` with a large coverage record, against pytest collecting the same tests.

The project has 20,000 functions. Each test enters 40 of its own module and 60 elsewhere.
"""

import random
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from timing import BARE, PYTEST, UNWAIVE, best_of, peak_megabytes, seconds, show

from unwaive.results.coverage import LOADED, MODULE, OUTSIDE_TESTS, RecordBuilder

MODULES = 400
FUNCTIONS = 50  # in a module
TEST_FUNCTIONS = 25  # for a module
CASES = 5  # of a test function
EDITS = {
    "a body": ("return 7 + x", "return 7 - x"),
    "a constant": ("LIMIT = 3", "LIMIT = 4"),
    "a body in a table": ("return 0 + x", "return 0 - x"),
}


def name_of(module, number):
    """Every tenth name is in all modules."""
    return f"f{number}" if number % 10 == 5 else f"f{number}_of_{module}"


def module_source(module):
    *callers, last = [name_of(module, number) for number in range(FUNCTIONS)]
    lines = ["LIMIT = 3"]
    for number, name in enumerate(callers):
        callee = name_of(module, number + 1)
        lines += [f"def {name}(x):", "    if x > LIMIT:", f"        x = {callee}(x - 1)"]
        lines += [f"    return {number} + x"]
    lines += [f"def {last}(x):", "    return TABLE[x % 1](0)", f"TABLE = [{callers[0]}]"]
    return "\n".join(lines) + "\n"


def test_source(module, cases):
    lines = ["import pytest", f"from shop import m{module}"]
    for number in range(TEST_FUNCTIONS):
        lines += [f"@pytest.mark.parametrize('x', range({cases}))", f"def test_{number}(x):"]
        lines += [f"    assert m{module}.{name_of(module, number + 1)}(x) >= 0"]
    return "\n".join(lines) + "\n"


def record_for(cases):
    dice = random.Random(0)
    builder = RecordBuilder()
    outside = builder.number_of(OUTSIDE_TESTS)
    builder.watch("shop/__init__.py")
    rows = []
    for module in range(MODULES):
        for file in (f"shop/m{module}.py", f"tests/test_m{module}.py"):
            builder.entrants(file, MODULE).append(outside)
            builder.entrants(file, LOADED).append(outside)
        names = [name_of(module, number) for number in range(FUNCTIONS)]
        rows += [builder.entrants(f"shop/m{module}.py", name) for name in names]
    for module in range(MODULES):
        own_rows = rows[module * FUNCTIONS : (module + 1) * FUNCTIONS]
        for function in range(TEST_FUNCTIONS):
            file = f"tests/test_m{module}.py"
            itself = builder.entrants(file, f"test_{function}")
            entered = [itself, *dice.sample(own_rows, 40), *dice.sample(rows, 60)]
            numbers = [builder.number_of(f"{file}::test_{function}[{x}]") for x in range(cases)]
            for row in entered:
                row.extend(numbers)
    return builder.build("record")


def build(root, cases):
    for folder in ("shop", "tests"):
        (root / folder).mkdir(parents=True)
    files = {"unwaive.toml": "", "waives.txt": "", "shop/__init__.py": "", ".gitignore": "*.pyc"}
    for module in range(MODULES):
        files[f"shop/m{module}.py"] = module_source(module)
        files[f"tests/test_m{module}.py"] = test_source(module, cases)
    for name, text in files.items():
        (root / name).write_text(text)
    identity = ["-c", "user.name=b", "-c", "user.email=b@example.invalid"]
    for arguments in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "start"]):
        subprocess.run(["git", *arguments], cwd=root, check=True)
    (root / ".git/record").write_bytes(record_for(cases).data)
    seconds([*UNWAIVE, "ingest", ".git/record"], root, statuses=[0])


def plan_after(edit, root):
    (root / "shop/m7.py").write_text(module_source(7).replace(*edit))
    return seconds([*UNWAIVE, "plan", "--base", "HEAD"], root, statuses=[0])


def main(folder):
    root = folder / "one"
    build(root, CASES)
    plans = {name: partial(plan_after, edit, root) for name, edit in EDITS.items()}
    best_of(1, **plans)
    print(f"{MODULES * TEST_FUNCTIONS * CASES:,} tests; `plan` peaks at {peak_megabytes()} MB")
    collect = partial(seconds, [*PYTEST, "--collect-only"], root, BARE, statuses=[0])
    times = best_of(2, collecting=collect, **plans)
    show(times, "collecting")

    larger = folder / "ten"
    build(larger, CASES * 10)
    print("ten times the cases")
    for name, edit in EDITS.items():
        print(f"  {name:20} {plan_after(edit, larger) / times[name]:8.1f} x")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
