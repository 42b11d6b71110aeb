"""`list`, which gives every age, against `git log -p`, on a list with 10,000 commits. Seeded."""

import random
import shutil
import tempfile
from pathlib import Path

from timing import UNWAIVE, best_of, import_history, seconds, show

COMMITS = 10_000
SIZE = 400


def commits():
    rng = random.Random(1)
    lines = set()
    for number in range(COMMITS):
        if len(lines) > SIZE:
            lines -= set(rng.sample(sorted(lines), 2))
        file = f"accuracy/test_{rng.randrange(20)}.py"
        test = f"{file}::TestModel::test_output[case={rng.randrange(500)}]"
        lines.add(f"{test} SKIP (https://example.com/bug/{number})\n")
        text = "".join(sorted(lines))
        time = 1_600_000_000 + 3600 * number
        yield f"commit refs/heads/main\ncommitter c <c@example.invalid> {time} +0000\n"
        yield f"data 6\nchange\nM 644 inline waives.txt\ndata {len(text)}\n{text}\n"


with tempfile.TemporaryDirectory() as folder:
    import_history(folder, commits())

    def cold():
        shutil.rmtree(Path(folder, ".unwaive"), ignore_errors=True)
        return seconds([*UNWAIVE, "list"], folder)

    log = ["git", "log", "-p", "--", "waives.txt"]
    times = best_of(
        7,
        git=lambda: seconds(log, folder),
        cold=cold,
        cached=lambda: seconds([*UNWAIVE, "list"], folder),
    )
    show(times, "git")
