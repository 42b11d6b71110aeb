"""Where to bisect: the platform, and the good and bad ends."""

from collections.abc import Sequence
from typing import NamedTuple

from unwaive.evidence.history import ResultHistory, open_history
from unwaive.execution import launchers
from unwaive.project.project import Project
from unwaive.results.outcome import Outcome, Status
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import join_truncated

# Fewer passes in a row than this may be luck within a flaky stretch.
_MIN_PASSES_BEFORE_TROUBLE = 14
_MAX_OUTCOMES = 1000
_MAX_PLATFORMS_SHOWN = 12


class Ends(NamedTuple):
    """Two commits, or two versions of a package, and the platform on which they differ."""

    platform: str
    good: str
    bad: str


def choose_ends(
    project: Project,
    test: str,
    *,
    platform: str | None,
    good: str | None,
    bad: str | None,
    package: str | None,
) -> Ends:
    """Completes what the user gave, from the store."""
    names = [available.name for available in launchers.available_platforms(project, platform)]
    with open_history(project) as history:
        records = {name: _record_of(history, test, name) for name in names}
    platform = _choose_platform(test, records)
    if package:
        if not (good and bad):
            raise UnwaiveError("--package needs the versions --good and --bad")
        return Ends(platform, good, bad)

    last_good, first_bad = _turning_point(records[platform])
    good = good or last_good
    if not good:
        raise UnwaiveError(
            f"the store has no pass of {test} on {platform} from before it failed; give --good REF"
        )
    repository = project.repository
    good = repository.commit_of(good)
    if not bad and first_bad and first_bad != good and repository.is_ancestor(good, first_bad):
        bad = first_bad
    return Ends(platform, good, repository.commit_of(bad or "HEAD"))


def _record_of(history: ResultHistory, test: str, platform: str) -> list[Outcome]:
    """The passes and failures of the test's cases at unchanged ancestors of HEAD, oldest first."""
    cases = history.store.tests_within(test, platform)
    history.load(cases, _MAX_OUTCOMES)
    ancestors = history.repository.ancestors if history.repository else ()
    record = []
    for case in cases:
        for outcome in history.history(case, platform):
            revision = outcome.run.revision
            is_decisive = outcome.counts_against or outcome.status is Status.PASSED
            if is_decisive and revision.commit in ancestors and not revision.changes:
                record.append(outcome)
    return sorted(record, key=lambda outcome: outcome.time)


def _choose_platform(test: str, records: dict[str, list[Outcome]]) -> str:
    """One on which the test failed last time, or else at any time, or else the only one."""
    names = list(records)
    failing = [name for name in names if any(outcome.counts_against for outcome in records[name])]
    if failing:
        still_failing = (name for name in failing if records[name][-1].counts_against)
        return next(still_failing, failing[0])
    if len(names) > 1:
        choices = join_truncated(names, _MAX_PLATFORMS_SHOWN)
        raise UnwaiveError(
            f"the store does not show where {test} fails; give --platform one of {choices}"
        )
    return names[0]


def _turning_point(record: Sequence[Outcome]) -> tuple[str | None, str | None]:
    """The commits just before and at the start of the latest troubled stretch."""
    failing = {outcome.run.revision.commit for outcome in record if outcome.counts_against}
    last_good = None
    first_bad = None
    passes = 0
    for outcome in reversed(record):
        commit = outcome.run.revision.commit
        if outcome.counts_against:
            first_bad = commit
            last_good = None
            passes = 0
        elif commit not in failing:
            last_good = last_good or commit
            passes += 1
            if first_bad and passes >= _MIN_PASSES_BEFORE_TROUBLE:
                break
    return last_good, first_bad
