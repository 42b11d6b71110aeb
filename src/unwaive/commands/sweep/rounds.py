"""Runs the candidates together, round after round, until each is proven or out."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from unwaive import ids
from unwaive.evidence.history import ResultHistory
from unwaive.execution.progress import OnProgress, Progress
from unwaive.execution.session import Session
from unwaive.proof.state import ProofState, Shortfall
from unwaive.results.outcome import Outcome, RunMode, Status

_MENDED_BY_A_ROUND = (Shortfall.PASSES, Shortfall.FRESH_PASS)


@dataclass
class Rounds:
    """Gathers the passes that tests lack on one platform, and records every outcome."""

    session: Session
    evidence: ResultHistory
    on_progress: OnProgress
    count: int = 0
    attempts: int = 0
    is_out_of_budget: bool = False

    def proof_state(self, test: str) -> ProofState:
        environment = self.session.environment_of(test)
        return self.evidence.proof_state(test, self.session.platform, environment)

    def prove(self, tests: Sequence[str], first: Collection[str] = ()) -> None:
        """Runs each test until it has enough passes, or fails.

        After `first` come those tried longest ago, so that sweeps with a small budget take turns.
        """
        waiting = [test for test in tests if not self._has_enough_passes(test)]
        waiting.sort(key=self._time_of_last_try)
        urgent = [test for test in waiting if test in first]
        others = [test for test in waiting if test not in first]
        if self.session.launcher.limits.deadline < math.inf:
            self._run_rounds(urgent)
            self._run_rounds(others)
        else:
            self._run_rounds(urgent + others)

    def confirm(self, tests: Sequence[str], neighbours: Sequence[str]) -> None:
        """Gives the tests that lack it one run among the neighbours in their files."""
        proofs = {test: self.proof_state(test) for test in tests}
        waiting = {test for test in tests if proofs[test].shortfall is Shortfall.NEIGHBOURS}
        staying = {test for test in tests if test not in waiting and not proofs[test].is_cleared}
        paths = set(map(ids.path_of, waiting))
        company = [t for t in neighbours if ids.path_of(t) in paths and t not in staying]
        if company:
            self._run_once(company, RunMode.NEIGHBOURS, "among neighbours")

    def _run_rounds(self, tests: list[str]) -> None:
        while tests := self._affordable(tests):
            self.count += 1
            passed = self._run_once(tests, RunMode.APART, f"round {self.count}")
            tests = [test for test in tests if test in passed and self._needs_another_round(test)]

    def _needs_another_round(self, test: str) -> bool:
        return self.proof_state(test).shortfall in _MENDED_BY_A_ROUND

    def _has_enough_passes(self, test: str) -> bool:
        proof = self.proof_state(test)
        return proof.passes > 0 and (proof.is_cleared or proof.shortfall is Shortfall.NEIGHBOURS)

    def _last_outcome(self, test: str) -> Outcome | None:
        history = self.evidence.history(test, self.session.platform)
        return history[-1] if history else None

    def _time_of_last_try(self, test: str) -> float:
        last = self._last_outcome(test)
        return last.time if last else 0

    def _expected_seconds(self, test: str) -> float:
        last = self._last_outcome(test)
        return last.duration if last and last.is_pass else 0

    def _affordable(self, tests: list[str]) -> list[str]:
        """Leaves out those whose last pass took longer than the budget has left."""
        remaining = self.session.launcher.limits.remaining()
        fitting = [test for test in tests if self._expected_seconds(test) < remaining]
        if len(fitting) < len(tests):
            self.is_out_of_budget = True
        return fitting

    def _run_once(self, tests: Sequence[str], mode: RunMode, stage: str) -> set[str]:
        """Gives the tests that passed."""
        statuses: dict[str, Status] = {}

        def record(outcomes: list[Outcome]) -> None:
            self.evidence.record(outcomes)
            statuses.update((outcome.test, outcome.status) for outcome in outcomes)
            self.on_progress(Progress(stage, len(statuses), len(tests)))

        self.session.run_once(tests, mode, record)
        self.attempts += len(statuses)
        if len(statuses) < len(tests) or Status.STOPPED in statuses.values():
            self.is_out_of_budget = True
        return {test for test, status in statuses.items() if status is Status.PASSED}
