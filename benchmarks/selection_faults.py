"""Plants faults in a project, and holds what `plan` selects against what fails in a full run.

Usage: python selection_faults.py CHECKOUT [SEED]

The project keeps its code in src/, and its tests run with this Python, which is 3.12 or newer and
has pytest-cov and pytest-testmon. What the full runs showed is kept in the checkout's .git.
"""

import json
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import faults
from timing import BARE, PYTEST, UNWAIVE

from unwaive import ids

ENV = BARE | {
    "PYTHONPATH": "src",
    "PYTHONDONTWRITEBYTECODE": "1",
}  # A fault may keep a file's size.
SECONDS_FOR_A_RUN = 120
PLUGIN = ["-p", "unwaive.plugin"]
COVERAGE_PY = ["-p", "pytest_cov", "--cov=src", "--cov-context=test", "--cov-report="]
RECORDERS = {
    "own recorder": [*PLUGIN, "--unwaive-coverage=.git/record"],
    "coverage.py": [*COVERAGE_PY, *PLUGIN, "--unwaive-record"],
}
TESTMON = ["-p", "testmon.pytest_testmon", "--testmon", "--testmon-forceselect"]


class Trial(NamedTuple):
    fault: faults.Fault
    failing: set[str]
    selected: set[str]


class Checkout:
    def __init__(self, root):
        self.root = root
        self.kept = root / ".git"

    def run(self, *command, **env):
        options = {"capture_output": True, "text": True, "timeout": SECONDS_FOR_A_RUN}
        return subprocess.run(command, cwd=self.root, env=ENV | env, **options)

    def unwaive(self, *arguments):
        """Without the project on its path, which may be one of its own libraries."""
        return self.run(*UNWAIVE, *arguments, PYTHONPATH="")

    def passing(self, *tests):
        output = self.run(
            *PYTEST, "-rp", "--tb=no", "--continue-on-collection-errors", *tests
        ).stdout
        lines = [line for line in output.splitlines() if line.startswith("PASSED ")]
        return {line.removeprefix("PASSED ") for line in lines}

    @contextmanager
    def planted(self, fault):
        source = fault.path.read_bytes()
        fault.path.write_bytes(fault.planted_in(source))
        try:
            yield
        finally:
            fault.path.write_bytes(source)

    def remembered(self, name, work_out):
        """A set of tests, which is worked out only once."""
        file = self.kept / "trials" / f"{name}.json"
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            file.write_text(json.dumps(sorted(work_out())))
        return set(json.loads(file.read_text()))

    def chosen_by_testmon(self):
        copy = shutil.copy(self.kept / "testmon", self.kept / "testmon-copy")
        done = self.run(*PYTEST, *TESTMON, "--collect-only", TESTMON_DATAFILE=str(copy))
        has_crashed = done.returncode not in (0, 5)  # It then shows the fault, as any run would.
        return self.suite if has_crashed else self.suite.intersection(done.stdout.splitlines())

    def collected(self):
        lines = self.run(*PYTEST, "--collect-only").stdout.splitlines()
        return {line for line in lines if "::" in line}

    def plan(self, base):
        return json.loads(self.unwaive("plan", "--base", base, "--format", "json").stdout)

    def among(self, tests, names):
        wanted = set(names)
        return {test for test in tests if not wanted.isdisjoint(ids.enclosing(test))}

    def chosen_by_plan(self):
        names = self.plan("HEAD")["tests"]
        return self.suite if names is None else self.among(self.suite, names)

    def record_with_testmon(self):
        """Whether that worked."""
        data = self.kept / "testmon"
        if not data.exists() and self.run(*PYTEST, *TESTMON, TESTMON_DATAFILE=str(data)).returncode:
            data.write_bytes(b"")
        return bool(data.stat().st_size)

    def record_with(self, flags, must_work=True):
        shutil.rmtree(self.root / ".unwaive", ignore_errors=True)
        (self.kept / "record").unlink(missing_ok=True)
        self.run(*PYTEST, *flags, COVERAGE_FILE=str(self.kept / "record"))
        done = self.unwaive("ingest", ".git/record")
        assert done.returncode == 0 or not must_work, done.stderr

    def failing(self):
        try:
            return self.suite - self.passing()
        except subprocess.TimeoutExpired:
            return self.suite


def show(selector, trials, checkout):
    suite = checkout.suite
    by_kind = defaultdict(list)
    for trial in trials:
        by_kind[trial.fault.kind].append(trial)
    print(selector)
    for kind, own in by_kind.items():
        failing = mean(len(trial.failing) for trial in own) / len(suite)
        selected = mean(len(trial.selected) for trial in own) / len(suite)
        left_out = sum(len(trial.failing - trial.selected) for trial in own)
        print(f"  {kind:32} {failing:6.1%} fail, {selected:6.1%} selected, {left_out} left out")
    for trial in trials:
        if missed := trial.failing - trial.selected:
            with checkout.planted(trial.fault):
                echoes = checkout.passing(*missed)
            print(f"    {trial.fault}: {len(missed)} left out, of which {len(echoes)} pass alone")


def main(root, seed="0"):
    checkout = Checkout(Path(root).resolve())
    checkout.suite = checkout.remembered("suite", checkout.passing)
    has_testmon = checkout.record_with_testmon()
    trials = []
    for fault in faults.choose(checkout.root / "src", int(seed)):
        with checkout.planted(fault):
            failing = checkout.remembered(f"{fault} fails", checkout.failing)
            selected = set()
            if has_testmon:
                selected = checkout.remembered(f"{fault} testmon", checkout.chosen_by_testmon)
        trials.append(Trial(fault, failing, selected))
    if has_testmon:
        show("pytest-testmon", trials, checkout)
    else:
        print("pytest-testmon does not get through this suite")

    for recorder, flags in RECORDERS.items():
        checkout.record_with(flags)
        for number, trial in enumerate(trials):
            with checkout.planted(trial.fault):
                trials[number] = trial._replace(selected=checkout.chosen_by_plan())
        show(f"unwaive, {recorder}", trials, checkout)


if __name__ == "__main__":
    main(*sys.argv[1:])
