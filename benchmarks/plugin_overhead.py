"""What 10,000 waivers add to collecting 100,000 tests. Needs pytest-skip, which is shown beside it."""

import tempfile
from functools import partial
from pathlib import Path

from timing import BARE, PYTEST, best_of, seconds, show

FILES, FUNCTIONS, CASES = 200, 25, 20

with tempfile.TemporaryDirectory() as folder:
    root = Path(folder)
    source = "import pytest\n" + "".join(
        f"@pytest.mark.parametrize('n', range({CASES}))\ndef test_{function}(n): pass\n"
        for function in range(FUNCTIONS)
    )
    for file in range(FILES):
        (root / f"test_{file}.py").write_text(source)
    waived = [
        f"test_{a}.py::test_{b}[{c}]" for a in range(FILES) for b in range(FUNCTIONS) for c in range(0, CASES, 10)
    ]
    (root / "plain.txt").write_text("\n".join(waived))
    (root / "waives.txt").write_text(
        "".join(f"{test} SKIP (https://example.com/{n})\n" for n, test in enumerate(waived))
    )

    def collecting(*options):
        return partial(seconds, [*PYTEST, "--collect-only", "-q", *options], root, BARE, (0,))

    contenders = {
        "pytest": collecting(),
        "unwaive": collecting("-p", "unwaive.plugin", "--unwaive-waivers=waives.txt"),
        "pytest-skip": collecting("-p", "pytest_skip.plugin", "--skip-from-file=plain.txt"),
    }
    show(best_of(7, **contenders), "pytest")
