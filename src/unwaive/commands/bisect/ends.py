"""Where to bisect: the platform, and the good and bad ends."""

from collections.abc import Sequence
from contextlib import closing

from unwaive.evidence.history import ResultHistory
from unwaive.execution import launchers
from unwaive.project.project import Project
from unwaive.results.outcome import Outcome, Status
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import join_truncated

# Fewer passes in a row than this may be luck within a flaky stretch.
_CALM = 14


def choose(
    project: Project,
    test: str,
    platform: str | None,
    good: str | None,
    bad: str | None,
    package: str | None,
) -> tuple[str, str, str]:
    """What is not given comes from the store."""
    names = [each.name for each in launchers.available_platforms(project, platform)]
    with closing(ResultHistory(project)) as evidence:
        records = {name: _record(evidence, test, name) for name in names}
    failing = [name for name in names if any(outcome.counts_against for outcome in records[name])]
    if len(names) > 1 and not failing:
        raise UnwaiveError(
            f"the store does not show where {test} fails; give --platform one of {join_truncated(names, 12)}"
        )
    name = max(failing, key=lambda each: records[each][-1].counts_against, default=names[0])
    if package:
        if not (good and bad):
            raise UnwaiveError("--package needs the versions --good and --bad")
        return name, good, bad
    last_good, first_bad = _turning_point(records[name])
    if not (good := good or last_good):
        raise UnwaiveError(
            f"the store has no pass of {test} on {name} from before it failed; give --good REF"
        )
    repository = project.repository
    good = repository.commit_of(good)
    is_later = first_bad and first_bad != good and repository.is_ancestor(good, first_bad)
    return (
        name,
        good,
        repository.commit_of(bad or (first_bad if first_bad and is_later else "HEAD")),
    )


def _record(evidence: ResultHistory, test: str, platform: str) -> list[Outcome]:
    tests = evidence.store.tests_within(test, platform)
    evidence.load(tests, 1000)
    outcomes = (outcome for each in tests for outcome in evidence.history(each, platform))
    known = evidence.repository.ancestors if evidence.repository else ()
    usable = (o for o in outcomes if o.run.revision.commit in known and not o.run.revision.changes)
    return sorted(
        (o for o in usable if o.counts_against or o.status is Status.PASSED),
        key=lambda outcome: outcome.time,
    )


def _turning_point(record: Sequence[Outcome]) -> tuple[str | None, str | None]:
    """The commits on either side of the start of the latest troubled stretch."""
    failing = {outcome.run.revision.commit for outcome in record if outcome.counts_against}
    good = bad = None
    calm = 0
    for outcome in reversed(record):
        commit = outcome.run.revision.commit
        if outcome.counts_against:
            good, bad, calm = None, commit, 0
        elif commit not in failing:
            good, calm = good or commit, calm + 1
            if bad and calm >= _CALM:
                break
    return good, bad
