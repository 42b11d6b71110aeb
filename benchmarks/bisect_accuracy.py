"""A culprit among 200 commits, after which a test fails 30% of the time. Seeded.

unwaive's own search runs against a simulated test. `git bisect run` runs for real, on a script that fails as often.
"""

import random
import statistics
import subprocess
import tempfile
from pathlib import Path

from unwaive.proof.bisection import CulpritSearch, NotBisectable

COMMITS, RATE, TRIALS, GIT_TRIALS = 200, 0.3, 2000, 200
rng = random.Random(1)


def with_unwaive(culprit):
    def attempt(index, most):
        passes = next((n for n in range(most) if index >= culprit and rng.random() < RATE), most)
        return passes, passes < most

    search = CulpritSearch(COMMITS + 1, attempt, 0.95)
    try:
        return list(search.first_bad()[0]) == [culprit], search.runs, search.visits
    except NotBisectable:
        return False, search.runs, search.visits


def with_git(culprit, folder):
    def git(*arguments):
        return subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, text=True, check=True
        ).stdout

    Path(folder, "dice").write_text("".join(f"{int(rng.random() < RATE)}\n" for _ in range(50)))
    Path(folder, "runs").write_text("")
    git("bisect", "start", "main", f"main~{COMMITS}")
    git(
        "bisect",
        "run",
        "sh",
        "-c",
        f'echo >>runs; [ $(cat n) -lt {culprit} ] || exit $(sed -n "$(wc -l <runs)p" dice)',
    )
    found, runs = int(git("show", "refs/bisect/bad:n")), len(Path(folder, "runs").read_text())
    git("bisect", "reset")
    return found == culprit, runs, runs


def report(name, platform_sweeps):
    right, runs, visits = (statistics.mean(column) for column in zip(*platform_sweeps, strict=True))
    print(
        f"{name}: right in {right:.1%} of {len(platform_sweeps)} trials, with {runs:.1f} runs at {visits:.1f} checkouts"
    )


report("unwaive bisect", [with_unwaive(rng.randint(1, COMMITS)) for _ in range(TRIALS)])
with tempfile.TemporaryDirectory() as folder:
    commit = "commit refs/heads/main\ncommitter c <c@example.invalid> {0} +0000\ndata 0\nM 644 inline n\ndata 3\n{0:3}\n"
    subprocess.run(["git", "init", "-qb", "main"], cwd=folder, check=True)
    stream = "".join(commit.format(number) for number in range(COMMITS + 1))
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream.encode(), check=True)
    subprocess.run(["git", "checkout", "-q", "main"], cwd=folder, check=True)
    report("git bisect run", [with_git(rng.randint(1, COMMITS), folder) for _ in range(GIT_TRIALS)])
