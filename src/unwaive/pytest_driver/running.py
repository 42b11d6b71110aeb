"""Runs tests so that one which takes its process down costs the others nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from unwaive import ids
from unwaive.pytest_driver.collecting import problem_among, why_not_started
from unwaive.pytest_driver.launch import Launcher, ProcessEnd, Watcher
from unwaive.pytest_driver.paths import batches
from unwaive.pytest_driver.suite import Suite
from unwaive.pytest_driver.transcript import Mishap
from unwaive.results.outcome import Outcome, Run, Status
from unwaive.util.errors import BrokenEnvironment

_VANISHED = Mishap(
    Status.BLOCKED, "pytest did not run it this time; its id may change from run to run"
)


class ProcessResult(NamedTuple):
    """What one pytest process did with its tests."""

    end: ProcessEnd
    ran: list[Outcome]  # in their order
    not_run: list[Outcome]


@dataclass(frozen=True)
class Processes:
    """Starts one pytest after another, until each test has had its attempt."""

    launcher: Launcher
    suite: Suite
    run: Run
    watcher: Watcher
    arguments: Sequence[str] | None = None  # in place of the tests' own files

    def attempt(self, tests: Sequence[str]) -> Iterator[ProcessResult]:
        """Runs the tests in order. At the deadline it stops, and the rest get no outcome."""
        waiting = list(tests)
        while waiting and self.launcher.limits.remaining() > 0:
            result = self.start(waiting)
            yield result
            done = {outcome.test for outcome in (*result.ran, *result.not_run)}
            waiting = [test for test in waiting if test not in done]

    def start(self, tests: Sequence[str]) -> ProcessResult:
        """One process, for as many of the tests as a command line can name."""
        arguments = self.arguments
        if arguments is None:
            arguments = next(batches(dict.fromkeys(map(ids.path_of, tests))))
            paths = set(arguments)
            tests = [test for test in tests if ids.path_of(test) in paths]
        end = self.launcher.launch(self.suite, arguments, tests, self.run, self.watcher)
        transcript = end.transcript
        ran = list(transcript.outcomes.values())
        ran += [transcript.outcome(test, end.mishap) for test in transcript.running]
        if end.status is Status.STOPPED:
            return ProcessResult(end, ran, [])
        started = {outcome.test for outcome in ran}
        not_run = _uncollected([test for test in tests if test not in started], end)
        if not (ran or not_run):
            if transcript.tests is None:
                raise BrokenEnvironment(why_not_started(self.suite, end))
            not_run = [transcript.outcome(test, _VANISHED) for test in tests]
        return ProcessResult(end, ran, not_run)


def _uncollected(tests: Sequence[str], end: ProcessEnd) -> list[Outcome]:
    """The outcomes of those tests whose files could not be collected this time."""
    transcript = end.transcript
    problems = dict(transcript.problems)
    if transcript.collecting:
        problems[ids.path_of(transcript.collecting)] = end.mishap.in_collection()
    return [
        transcript.outcome(test, problem)
        for test in tests
        if (problem := problem_among(problems, test))
    ]
