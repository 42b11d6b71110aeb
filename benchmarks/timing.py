"""Times whole processes in turn, so that a slow moment of the machine falls on all alike."""

import os
import subprocess
import sys
import time

PYTEST = [sys.executable, "-m", "pytest", "-q"]
UNWAIVE = [sys.executable, "-m", "unwaive"]
# Only the plugins that a benchmark names are loaded.
BARE = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def seconds(command, cwd, env=None, statuses=(0, 1)):
    start = time.perf_counter()
    done = subprocess.run(
        command, cwd=cwd, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    if done.returncode not in statuses:
        sys.exit(f"{command} exited with {done.returncode}: {done.stderr.decode()[-2000:]}")
    return time.perf_counter() - start


def peak_megabytes():
    """Of the largest process that has ended so far."""
    import resource  # Windows has none, and most benchmarks do not need it.

    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024


def import_history(folder, commits):
    """Makes a repository whose branch `main` has these commits, in the format of `fast-import`."""
    stream = "".join(commits).encode()
    subprocess.run(["git", "init", "-qb", "main"], cwd=folder, check=True)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream, check=True)
    subprocess.run(["git", "checkout", "-q", "main"], cwd=folder, check=True)


def best_of(repeats, **contenders):
    """The shortest time of each contender, which is a function that returns seconds."""
    rounds = [{name: measure() for name, measure in contenders.items()} for _ in range(repeats)]
    return {name: min(times[name] for times in rounds) for name in contenders}


def show(times, baseline):
    for name, taken in times.items():
        print(f"  {name:20} {taken:8.3f} s  {taken / times[baseline]:8.3f} x")
