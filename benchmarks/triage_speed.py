"""Triage of 10,000 and 100,000 failures that have 20 planted causes. Seeded."""

import json
import random
import subprocess
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

from timing import UNWAIVE, best_of, seconds, show

ERRORS = ("RuntimeError", "ValueError", "OSError", "TimeoutError")
MESSAGES = (
    "illegal access at {address:#x} in block {n}",
    "cannot open /tmp/pytest-of-ci/pytest-{n}/case{address}/weights.bin",
    "no answer since 2026-03-{day:02}T10:{day:02}:00Z from port {n}",
    "mismatch of {share:.4f} in shape [{n}, {day}]",
    "request {address:x}a1 was dropped after {share:.1f}s",
)
CAUSES = [f"{error}: {message}" for error, message in product(ERRORS, MESSAGES)]
rng = random.Random(1)


def planted(root, size):
    cases = []
    for number in range(size):
        values = {
            "address": rng.getrandbits(48),
            "n": rng.randrange(9999),
            "day": rng.randint(1, 28),
        }
        message = CAUSES[number % len(CAUSES)].format(share=rng.random(), **values)
        failure = f'<failure message="{message}"/>'
        cases.append(f'<testcase classname="test_a" name="test_b[{number}]">{failure}</testcase>')
    (root / f"{size}.xml").write_text(f"<testsuite>{''.join(cases)}</testsuite>")
    command = [*UNWAIVE, "triage", f"{size}.xml"]
    groups = json.loads(subprocess.check_output([*command, "--format", "json"], cwd=root))["groups"]
    causes = [
        {int(failure["test"].partition("[")[2][:-1]) % len(CAUSES) for failure in g["failures"]}
        for g in groups
    ]
    pure = [group for group in causes if len(group) == 1]
    print(f"{size:,} failures: {len(groups)} groups, {len(pure)} of them with one cause")
    return partial(seconds, command, root)


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "test_a.py").touch()
    show(
        best_of(3, **{f"{size:,}": planted(Path(folder), size) for size in (10_000, 100_000)}),
        "10,000",
    )
