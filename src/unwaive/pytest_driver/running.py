"""Runs tests so that one which takes its process down costs the others nothing."""

from collections.abc import Sequence

from unwaive import ids
from unwaive.pytest_driver.collecting import problem_among, why_not_started
from unwaive.pytest_driver.launch import Launcher, Listener, ProcessEnd
from unwaive.pytest_driver.paths import batches
from unwaive.pytest_driver.suite import Suite
from unwaive.pytest_driver.transcript import Mishap
from unwaive.results.outcome import Outcome, Run, Status
from unwaive.util.errors import BrokenEnvironment

_VANISHED = Mishap(
    Status.BLOCKED, "pytest did not run it this time; its id may change from run to run"
)


def run_once(
    launcher: Launcher, suite: Suite, tests: Sequence[str], run: Run, listener: Listener
) -> None:
    """Gives each test one attempt, in order, and starts pytest again whenever it dies.

    At the deadline it stops, and the remaining tests get no outcome.
    """
    waiting = dict.fromkeys(tests)

    def deliver(outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            waiting.pop(outcome.test, None)
        listener(outcomes)

    while waiting and launcher.limits.remaining() > 0:
        paths = next(batches(dict.fromkeys(map(ids.path_of, waiting))))
        in_batch = set(paths)
        batch = [test for test in waiting if ids.path_of(test) in in_batch]
        end = launcher.launch(suite, paths, batch, run, deliver)
        transcript = end.transcript
        if transcript.running:
            deliver([transcript.outcome(transcript.running, end.mishap)])
        if end.status is Status.STOPPED:
            return
        deliver(_uncollected([test for test in batch if test in waiting], end))
        if all(test in waiting for test in batch):
            if transcript.tests is None:
                raise BrokenEnvironment(why_not_started(suite, end))
            deliver([transcript.outcome(test, _VANISHED) for test in batch])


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
