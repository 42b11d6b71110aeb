"""Runs the candidates together, round after round, until each is proven or out."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from unwaive.evidence.history import ResultHistory
from unwaive.execution.progress import OnProgress, Progress
from unwaive.execution.session import Session
from unwaive.proof.state import ProofState, Shortfall
from unwaive.results.outcome import Outcome, Status

_MENDED_BY_A_ROUND = (Shortfall.PASSES, Shortfall.FRESH_PASS)


@dataclass
class Rounds:
    """Gathers the passes that tests lack on one platform, and records every outcome."""

    session: Session
    evidence: ResultHistory
    on_progress: OnProgress
    after_failure: Callable[[], None]
    said_flaky: set[str] = field(default_factory=set)  # tests whose waivers call them so
    count: int = 0
    attempts: int = 0
    is_out_of_budget: bool = False

    def proof_state(self, test: str) -> ProofState:
        environment = self.session.environment_of(test)
        return self.evidence.proof_state(
            test, self.session.platform, environment, is_said_flaky=test in self.said_flaky
        )

    def prove(self, tests: Sequence[str], first: Collection[str] = ()) -> None:
        """Runs each test until it has enough passes, or fails.

        After `first` come those tried longest ago, so that sweeps with a small budget take turns.
        """
        waiting = [test for test in tests if not self.proof_state(test).has_enough_passes]
        waiting.sort(key=self._time_of_last_try)
        urgent = [test for test in waiting if test in first]
        others = [test for test in waiting if test not in first]
        if self.session.launcher.limits.deadline < math.inf:
            self._run_rounds(urgent)
            self._run_rounds(others)
        else:
            self._run_rounds(urgent + others)

    def _run_rounds(self, tests: list[str]) -> None:
        while tests := self._affordable(tests):
            self.count += 1
            passed = self._run_once(tests, f"round {self.count}")
            tests = [test for test in tests if test in passed and self._needs_another_round(test)]

    def _needs_another_round(self, test: str) -> bool:
        return self.proof_state(test).shortfall in _MENDED_BY_A_ROUND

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

    def record(self, outcomes: list[Outcome]) -> None:
        self.evidence.record(outcomes)
        self.attempts += len(outcomes)

    def _run_once(self, tests: Sequence[str], stage: str) -> set[str]:
        """Gives the tests that passed."""
        ended: dict[str, Outcome] = {}

        def on_ended(outcomes: list[Outcome]) -> None:
            ended.update((outcome.test, outcome) for outcome in outcomes)
            self.on_progress(Progress(stage, len(ended), len(tests)))

        outcomes = self.session.run_once(tests, self.record, on_ended)
        statuses = {outcome.status for outcome in outcomes}
        if any(status.is_failure for status in statuses):
            self.after_failure()
        if len(outcomes) < len(tests) or Status.STOPPED in statuses:
            self.is_out_of_budget = True
        return {outcome.test for outcome in outcomes if outcome.is_pass}
