"""Collects and runs tests so that one that takes its process down costs the others nothing."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from unwaive import ids
from unwaive.pytest_driver.launch import Launcher, Listener, ProcessEnd, Suite
from unwaive.pytest_driver.transcript import CollectionProblem, Transcript
from unwaive.results.outcome import Outcome, Run, Status
from unwaive.util.errors import BrokenEnvironment

_MAX_COMMAND_LINE = 24_000  # Windows allows 32,767 characters.


@dataclass
class Collection:
    tests: list[str] = field(default_factory=list)
    deselected: list[str] = field(default_factory=list)
    problems: dict[str, CollectionProblem] = field(default_factory=dict)
    marked: dict[str, list[str]] = field(default_factory=dict)  # the tests of each lifted mark
    # Of a process that got as far as collecting, if any did.
    transcript: Transcript | None = None

    def problem_of(self, test: str) -> CollectionProblem | None:
        return next(
            (self.problems[name] for name in (*ids.enclosing(test), ".") if name in self.problems),
            None,
        )


def collect(
    launcher: Launcher, suite: Suite, paths: Sequence[str], run: Run, options: Sequence[str] = ()
) -> Collection:
    """What pytest finds in `paths`. With `options`, they are its whole command line and include the paths."""
    found = Collection()
    pending = list(_batches(_outermost(paths)))
    ignored: list[str] = []
    while pending:
        batch = pending.pop(0)
        ending = launcher.launch(suite, [*(options or batch), *ignored], None, run, lambda _: None)
        transcript = ending.transcript
        found.problems |= transcript.problems
        culprit = transcript.collecting and ids.path_of(transcript.collecting)
        if transcript.tests is not None and (
            transcript.tests or transcript.problems or not _is_usage_error(ending)
        ):
            found.tests += transcript.tests
            found.deselected += transcript.deselected
            found.marked |= {
                name: found.marked.get(name, []) + tests
                for name, tests in transcript.marked.items()
            }
            found.transcript = transcript
        elif ending.blame.status is Status.STOPPED:
            found.problems |= dict.fromkeys(batch, ending.blame)
        elif culprit and culprit not in found.problems and culprit != ".":
            found.problems[culprit] = _in_collection(ending.blame)
            found.transcript = transcript
            ignored.append(f"--ignore={culprit}")
            if rest := [path for path in batch if not ids.contains(culprit, path)]:
                pending.insert(0, rest)
        elif transcript.python and not options and len(groups := _by_folder(batch)) > 1:
            pending += groups  # One folder's conftest.py may be at fault.
        else:
            found.problems |= dict.fromkeys(
                batch, CollectionProblem(Status.BLOCKED, _cannot_start(suite, ending))
            )
        if transcript.tests == [] and transcript.problems and not options:
            # One path that pytest cannot reach makes it drop the others too.
            rest = [path for path in batch if not found.problem_of(path)]
            if rest and rest != batch:
                pending.insert(0, rest)
    return found


def run_once(
    launcher: Launcher, suite: Suite, tests: Sequence[str], run: Run, listener: Listener
) -> None:
    """Give each test one attempt, in order, starting pytest again whenever it dies. Stops at the deadline."""
    waiting = dict.fromkeys(tests)

    def deliver(outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            waiting.pop(outcome.test, None)
        listener(outcomes)

    while waiting and launcher.limits.remaining() > 0:
        paths = next(_batches(dict.fromkeys(map(ids.path_of, waiting))))
        wanted = set(paths)
        batch = [test for test in waiting if ids.path_of(test) in wanted]
        ending = launcher.launch(suite, paths, batch, run, deliver)
        transcript, blame = ending
        if transcript.running:
            deliver([transcript.outcome(transcript.running, *blame)])
        if blame.status is Status.STOPPED:
            return
        seen = Collection(problems=dict(transcript.problems))
        if transcript.collecting:
            seen.problems[ids.path_of(transcript.collecting)] = _in_collection(blame)
        deliver(
            [
                transcript.outcome(t, *problem)
                for t in batch
                if t in waiting and (problem := seen.problem_of(t))
            ]
        )
        if all(test in waiting for test in batch):
            if transcript.tests is None:
                raise BrokenEnvironment(_cannot_start(suite, ending))
            why = "pytest did not run it this time; its id may change from run to run"
            deliver([transcript.outcome(test, Status.BLOCKED, why) for test in batch])


def _in_collection(blame: CollectionProblem) -> CollectionProblem:
    return CollectionProblem(blame.status, f"collection: {blame.detail}")


def _is_usage_error(ending: ProcessEnd) -> bool:
    """pytest also says so of a file that it has no way to collect, but then there is nothing to mend."""
    return (
        ending.blame.detail.startswith("pytest exited with status 4")
        and "(no match in" not in ending.blame.detail
    )


def _cannot_start(suite: Suite, ending: ProcessEnd) -> str:
    what, _, log = ending.blame.detail.partition("\n")
    if "unwaive_probe" in log and not ending.transcript.python:
        advice = "The command must pass PYTHONPATH on, or put {probe_dir} on it."
    else:
        advice = f"Check that `{' '.join(suite.command)}` works in {suite.root}, or set `command` under [sweep]."
    quoted = "".join(f"    {line}\n" for line in log.splitlines()[-12:])
    return f"pytest could not start ({what.removeprefix('pytest ')})\n{quoted}{advice}"


def _outermost(paths: Iterable[str]) -> list[str]:
    """Some pytest versions, given a folder and a file in it, collect only the file."""
    unique = dict.fromkeys(paths)
    return [
        path for path in unique if not any(folder in unique for folder in ids.enclosing(path)[1:])
    ]


def _batches(paths: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    length = 0
    for path in paths:
        if length > _MAX_COMMAND_LINE:
            yield batch
            batch, length = [], 0
        batch.append(path)
        length += len(path) + 3
    if batch:
        yield batch


def _by_folder(paths: Sequence[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for path in paths:
        groups[posixpath.dirname(path) if path.endswith(".py") else path].append(path)
    return list(groups.values())
