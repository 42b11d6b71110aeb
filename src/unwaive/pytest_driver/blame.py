"""Gives each failure its owner, where several tests have shared a process.

A test that fails behind another failure may be that one's victim, as after a CUDA assert. And if
pytest dies on its way out, any test of that process may be the cause.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from unwaive import ids
from unwaive.pytest_driver.launch import Listener
from unwaive.pytest_driver.running import Processes, ProcessResult
from unwaive.results.outcome import Outcome
from unwaive.results.signature import signature_of

_MANY_SUSPECTS = 8


@dataclass(frozen=True)
class FairRun:
    """Delivers one outcome for each test, and only once that is known to be its own."""

    processes: Processes
    deliver: Listener

    def run(self, tests: Sequence[str]) -> None:
        for result in self.processes.attempt(tests):
            self._settle(result)

    def _settle(self, result: ProcessResult) -> None:
        passes = [outcome for outcome in result.ran if outcome.is_pass]
        failures = [outcome for outcome in result.ran if outcome.status.is_failure]
        shared = result.end.transcript.failed_teardowns
        suspects = [failure for failure in failures[1:] if failure.test not in shared]
        unsettled = {outcome.test for outcome in suspects}
        if result.end.died_on_its_way_out:
            unsettled.update(outcome.test for outcome in passes)
        outcomes = [*result.ran, *result.not_run]
        self.deliver([outcome for outcome in outcomes if outcome.test not in unsettled])
        if result.end.died_on_its_way_out:
            self._find_owner_of_exit(result, passes)
        own = self._failing_in_both_orders(suspects, failures)
        self.deliver(own)
        suspects = [suspect for suspect in suspects if suspect not in own]
        self._try_suspects(suspects, [failure.test for failure in failures])

    def _failing_in_both_orders(
        self, suspects: list[Outcome], failures: list[Outcome]
    ) -> list[Outcome]:
        """Those with a message of their own, which comes back behind none of the earlier tests.

        Starting pytest for each of many failures can take far longer than the tests do.
        """
        functions = defaultdict(set)
        for failure in failures:
            functions[_message_of(failure)].add(ids.split(failure.test).function)
        distinct = [suspect for suspect in suspects if len(functions[_message_of(suspect)]) == 1]
        if len(distinct) < _MANY_SUSPECTS:
            return []
        results = self.processes.attempt([suspect.test for suspect in reversed(distinct)])
        again = {
            (outcome.test, _message_of(outcome))
            for result in results
            for outcome in result.ran
            if outcome.status.is_failure
        }
        return [suspect for suspect in distinct if (suspect.test, _message_of(suspect)) in again]

    def _find_owner_of_exit(self, result: ProcessResult, passes: list[Outcome]) -> None:
        """None of these passes counts. Their tests run again in halves, until one is alone."""
        if passes and len(result.ran) == 1:
            mishap = result.end.exit_mishap
            self.deliver([passes[0]._replace(status=mishap.status, detail=mishap.detail)])
            return
        tests = [outcome.test for outcome in passes]
        middle = len(tests) // 2
        self.run(tests[:middle])
        self.run(tests[middle:])

    def _try_suspects(self, suspects: list[Outcome], failed: list[str]) -> None:
        """Tries each alone. Once one proves to be a victim, the rest probably are too."""
        for position, suspect in enumerate(suspects, 1):
            earlier = failed[: failed.index(suspect.test)]
            if self._is_victim(suspect, earlier):
                rest = suspects[position:]
                # They may be the victims of a later failure, such as a shared fixture's teardown.
                untried = {other.test for other in rest}
                others = [test for test in failed if test not in untried]
                self.run(self._failing_again(rest, others))
                return

    def _is_victim(self, suspect: Outcome, earlier: list[str]) -> bool:
        """Also delivers the suspect's outcome, unless the budget runs out first."""
        alone = next(self.processes.attempt([suspect.test]), None)
        if not alone:
            return False
        has_passed = any(outcome.is_pass for outcome in alone.ran)
        if not has_passed or self._failing_again([suspect], earlier):
            self._settle(alone)
            return has_passed
        return False

    def _failing_again(self, suspects: list[Outcome], earlier: list[str]) -> list[str]:
        """Those whose failure comes back behind `earlier`.

        The others are flaky and get no second chance, so their first failure is delivered.
        """
        if not suspects:
            return []
        tests = [suspect.test for suspect in suspects]
        results = self.processes.attempt([*earlier, *tests])
        outcomes = [outcome for result in results for outcome in result.ran]
        failed = {outcome.test for outcome in outcomes if outcome.status.is_failure}
        if self.processes.launcher.limits.remaining() > 0:
            self.deliver([suspect for suspect in suspects if suspect.test not in failed])
        return [test for test in tests if test in failed]


def _message_of(failure: Outcome) -> str:
    return signature_of(failure.detail, failure.test)
