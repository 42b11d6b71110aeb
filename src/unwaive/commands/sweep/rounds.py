"""Runs the candidates together, round after round, until each is proven or out."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from unwaive import ids
from unwaive.evidence.history import ResultHistory
from unwaive.execution.progress import Progress
from unwaive.presets.general import PytestRoot
from unwaive.proof.state import ProofState, Shortfall
from unwaive.pytest_driver import harness
from unwaive.pytest_driver.launch import Launcher, Suite
from unwaive.results.outcome import Outcome, Run, RunMode, Status


@dataclass
class Rounds:
    launcher: Launcher
    evidence: ResultHistory
    run: Run
    suite_of: Callable[[PytestRoot], Suite]
    pytest_root_of: Callable[[str], PytestRoot]
    environments: Mapping[PytestRoot, str]
    on_progress: Callable[[Progress], None]
    count: int = 0
    attempts: int = 0
    out_of_budget: bool = False

    def proof_state(self, test: str) -> ProofState:
        return self.evidence.proof_state(
            test, self.run.platform, self.environments.get(self.pytest_root_of(test))
        )

    def prove(self, tests: Sequence[str], first: Collection[str] = ()) -> None:
        """After `first`, those tried longest ago go first, so that sweeps with a small budget take turns."""
        active = sorted(
            (t for t in tests if not self._is_proven(t)),
            key=lambda t: (t not in first, self._last_tried(t)),
        )
        if self.launcher.limits.deadline < math.inf:
            self._in_rounds([test for test in active if test in first])
            active = [test for test in active if test not in first]
        self._in_rounds(active)

    def _in_rounds(self, active: list[str]) -> None:
        while active := self._affordable(active):
            self.count += 1
            passed = self._once(active, RunMode.APART, f"round {self.count}")
            active = [
                t
                for t in active
                if t in passed
                and self.proof_state(t).shortfall in (Shortfall.PASSES, Shortfall.FRESH_PASS)
            ]

    def confirm(self, tests: Sequence[str], neighbours: Sequence[str]) -> None:
        """One run among the unwaived tests of the same files, in the order of collection."""
        waiting = {
            test for test in tests if self.proof_state(test).shortfall is Shortfall.NEIGHBOURS
        }
        paths = set(map(ids.path_of, waiting))
        proven = {test for test in tests if self.proof_state(test).is_cleared}
        staying = set(tests) - waiting - proven
        company = [
            test for test in neighbours if ids.path_of(test) in paths and test not in staying
        ]
        if company:
            self._once(company, RunMode.NEIGHBOURS, "among neighbours")

    def _is_proven(self, test: str) -> bool:
        proof_state = self.proof_state(test)
        return proof_state.passes > 0 and (
            proof_state.is_cleared or proof_state.shortfall is Shortfall.NEIGHBOURS
        )

    def _last_tried(self, test: str) -> float:
        history = self.evidence.history(test, self.run.platform)
        return history[-1].time if history else 0

    def _affordable(self, tests: list[str]) -> list[str]:
        """Leaves out those whose last pass took longer than the budget has left."""
        remaining = self.launcher.limits.remaining()

        def cost(test: str) -> float:
            history = self.evidence.history(test, self.run.platform)
            return history[-1].duration if history and history[-1].status is Status.PASSED else 0

        fitting = [test for test in tests if cost(test) < remaining]
        self.out_of_budget |= len(fitting) < len(tests)
        return fitting

    def _once(self, tests: Sequence[str], mode: RunMode, stage: str) -> set[str]:
        statuses: dict[str, Status] = {}

        def listener(outcomes: list[Outcome]) -> None:
            self.evidence.record(outcomes)
            statuses.update((outcome.test, outcome.status) for outcome in outcomes)
            self.on_progress(Progress(stage, len(statuses), len(tests)))

        by_layer = defaultdict(list)
        for test in tests:
            by_layer[self.pytest_root_of(test)].append(test)
        for pytest_root, group in by_layer.items():
            harness.run_once(
                self.launcher,
                self.suite_of(pytest_root),
                group,
                replace(self.run, mode=mode),
                listener,
            )
        self.attempts += len(statuses)
        self.out_of_budget |= len(statuses) < len(tests) or Status.STOPPED in statuses.values()
        return {test for test, status in statuses.items() if status is Status.PASSED}
