"""The first bad commit, or the first bad version of a dependency."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from unwaive.commands.bisect import ends
from unwaive.commands.bisect.revisions import Commits, RevisionSource, Untestable, Versions
from unwaive.execution import launchers
from unwaive.execution.progress import Progress
from unwaive.execution.scratch import scratch
from unwaive.execution.session import Session
from unwaive.project.project import Project
from unwaive.proof.bisection import CulpritSearch, NotBisectable
from unwaive.results.outcome import Outcome, Status
from unwaive.util.errors import BrokenEnvironment, UnwaiveError
from unwaive.util.words import count, join_truncated


@dataclass(frozen=True)
class BisectRequest:
    test: str
    platform: str | None = None
    good: str | None = None
    bad: str | None = None
    package: str | None = None
    versions: Sequence[str] = ()
    timeout: float | None = None
    budget: float | None = None
    pytest_arguments: Sequence[str] = ()


@dataclass
class Culprit:
    platform: str
    # More than one only where the others could not be tested.
    candidates: list[str] = field(default_factory=list)
    last_good: str = ""
    description: str = ""
    certainty: float = 0
    failure_rate: float = 0
    failure: str = ""
    runs: int = 0
    revisions: int = 0
    skipped: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        effort = f"{count(self.runs, 'run')} at {count(self.revisions, 'revision')}"
        return (
            f"{self.description} ({self.certainty:.0%} sure after {effort}; "
            f"from there it fails {self.failure_rate:.0%} of the time: {self.failure})"
        )


def bisect(
    project: Project,
    request: BisectRequest,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> Culprit:
    project.tests.require_root()
    platform, good, bad = ends.choose(
        project, request.test, request.platform, request.good, request.bad, request.package
    )
    limits = launchers.limits_for(project, request.timeout, request.budget)
    with closing(launchers.launcher_for(project, platform, limits)) as launcher:
        bisection = _Bisection(project, request.test, Culprit(platform), on_progress)
        session = Session(project, launcher, platform, request.pytest_arguments)
        if request.package:
            with closing(Versions(session, request.package)) as versions:
                return bisection.along(versions, versions.between(good, bad, request.versions))
        with scratch(project, bad) as copy:
            commits = Commits(session, copy)
            culprit = bisection.along(commits, commits.between(good, bad))
            while len(culprit.candidates) == 1 and (
                branch := commits.merged_by(culprit.candidates[0])
            ):
                culprit = bisection.along(commits, branch)
            return culprit


@dataclass
class _Bisection:
    project: Project
    test: str
    culprit: Culprit
    on_progress: Callable[[Progress], None]
    breaks_collection: bool | None = None

    def along(self, track: RevisionSource, revisions: list[str]) -> Culprit:
        culprit = self.culprit

        def attempt(index: int, most: int) -> tuple[int, bool] | None:
            self.on_progress(Progress(f"trying {track.describe(revisions[index])}"))
            try:
                return self._attempt(track.prepare(revisions[index]), most)
            except (Untestable, BrokenEnvironment) as why:
                culprit.skipped[revisions[index]] = str(why)
                return None

        search = CulpritSearch(len(revisions), attempt, self.project.settings.proof.confidence)
        try:
            found, culprit.certainty = search.first_bad()
        except NotBisectable as error:
            name, end = revisions[error.end], "bad" if error.end else "good"
            why = f": {culprit.skipped[name]}" if name in culprit.skipped else ""
            raise UnwaiveError(
                f"the {end} end, {track.describe(name)}, {error.problem}{why}\nGive another with --{end}."
            ) from None
        if not found.start:
            raise UnwaiveError(
                f"the good end, {track.describe(revisions[0])}, seems bad too; give another with --good"
            )
        culprit.candidates, culprit.last_good = (
            [revisions[index] for index in found],
            revisions[found.start - 1],
        )
        named = join_truncated([track.describe(name) for name in culprit.candidates])
        culprit.description = f"the first bad {track.noun} is {'one of ' * (len(found) > 1)}{named}"
        culprit.runs += search.runs
        culprit.revisions += search.visits
        culprit.failure_rate = search.failure_rate
        return culprit

    def _attempt(self, session: Session, most: int) -> tuple[int, bool]:
        tests, broken = session.cases([self.test])
        if (
            self.breaks_collection is None
        ):  # The bad end comes first, and shows what is being sought.
            self.breaks_collection = bool(broken)
        if broken and self.breaks_collection and broken[0].status is not Status.STOPPED:
            self.culprit.failure = broken[0].summary
            return 0, True
        for passes in range(most):
            outcomes: list[Outcome] = broken or (session.once(tests) if tests else [])
            if session.launcher.limits.remaining() <= 0:
                raise UnwaiveError(
                    "the budget ran out before the culprit was found; raise --budget"
                )
            if not broken and (
                failure := next((outcome for outcome in outcomes if outcome.counts_against), None)
            ):
                self.culprit.failure = self.culprit.failure or failure.summary
                return passes, True
            if not any(outcome.status is Status.PASSED for outcome in outcomes):
                if passes:
                    return passes, False
                raise Untestable(
                    f"{outcomes[0].status}: {outcomes[0].summary}"
                    if outcomes
                    else "there is no such test"
                )
        return most, False
