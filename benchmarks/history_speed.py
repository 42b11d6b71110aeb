"""`list`, which gives every age, on a list with 10,000 commits, against `git log -p` on that file. Seeded."""

import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from timing import UNWAIVE, best_of, seconds, show

COMMITS, SIZE = 10_000, 400


def commits():
    rng, lines = random.Random(1), set()
    for number in range(COMMITS):
        lines -= set(rng.sample(sorted(lines), 2 * (len(lines) > SIZE)))
        test = f"accuracy/test_{rng.randrange(20)}.py::TestModel::test_output[case={rng.randrange(500)}]"
        lines.add(f"{test} SKIP (https://example.com/bug/{number})\n")
        text = "".join(sorted(lines))
        yield f"commit refs/heads/main\ncommitter c <c@example.invalid> {1_600_000_000 + 3600 * number} +0000\n"
        yield f"data 6\nchange\nM 644 inline waives.txt\ndata {len(text)}\n{text}\n"


with tempfile.TemporaryDirectory() as folder:
    subprocess.run(["git", "init", "-qb", "main"], cwd=folder, check=True)
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=folder, input="".join(commits()).encode(), check=True
    )
    subprocess.run(["git", "checkout", "-q", "main"], cwd=folder, check=True)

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
