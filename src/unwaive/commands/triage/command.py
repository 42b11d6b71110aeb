"""Explain a failed run: its failures by cause, and what is known of each."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from unwaive import ids
from unwaive.commands.triage.labels import Labeller
from unwaive.commands.triage.observations import Observation, observations_in
from unwaive.commands.triage.result import Failure, FailureGroup, FailureLabel, Triage
from unwaive.evidence.history import open_history
from unwaive.project.project import Project
from unwaive.results.outcome import Status
from unwaive.results.signature import signature_of


class _FailureKey(NamedTuple):
    """Attempts that agree in this are one failure."""

    test: str
    platform: str
    may_be_echo: bool  # of an inner test's failure; a wrapper's timeout or crash is its own


def triage(
    project: Project, paths: Iterable[Path], platform: str | None = None, base: str | None = None
) -> Triage:
    """Explains the run whose reports are at `paths`."""
    return explain(project, observations_in(project, paths, platform), base)


def explain(project: Project, observations: Iterable[Observation], base: str | None) -> Triage:
    """Labels and groups the failures. `base` is the branch that the run's change is meant for."""
    result = Triage()
    own_runs = set()
    expected = []
    by_key: dict[_FailureKey, Failure] = {}
    for seen in observations:
        result.cases += 1
        own_runs.add(seen.origin)
        if seen.has_passed and not seen.is_wrapper:
            result.passed[seen.test].add(seen.platform)
        if seen.status.is_failure and seen.status is not Status.XFAILED:
            may_be_echo = seen.is_wrapper and seen.status in (Status.FAILED, Status.ERRORED)
            key = _FailureKey(seen.test, seen.platform, may_be_echo)
            failure = Failure(
                seen.test,
                seen.platform,
                seen.status,
                seen.detail,
                seen.is_mapped,
                seen.time,
                seen.near_match,
            )
            by_key.setdefault(key, failure)
        elif seen.status is Status.XFAILED and seen.cause and seen.is_mapped:
            expected.append(
                Failure(seen.test, seen.platform, seen.status, seen.cause, True, seen.time)
            )

    failures = _drop_echoes(project, by_key)
    with open_history(project) as history:
        labeller = Labeller(project, history, base, own_runs, result.passed)
        labeller.label(failures)
        result.notes += labeller.new_reasons(expected)
    result.groups = _group_by_cause(failures)
    return result


def _drop_echoes(project: Project, failures: dict[_FailureKey, Failure]) -> list[Failure]:
    """Leaves out a wrapper that failed because its inner test did, since that is one fault."""
    failing_inside: set[tuple[str, str]] = set()
    for key in failures:
        if not key.may_be_echo:
            failing_inside.update((name, key.platform) for name in ids.enclosing(key.test))

    def is_echo(key: _FailureKey) -> bool:
        if not key.may_be_echo:
            return False
        paths = project.tests.query_for(key.test).paths
        return any((path, key.platform) in failing_inside for path in paths)

    return [failure for key, failure in failures.items() if not is_echo(key)]


def _group_by_cause(failures: list[Failure]) -> list[FailureGroup]:
    """Groups by signature: the most urgent first, and then the largest."""
    by_cause = defaultdict(list)
    for failure in failures:
        signature = signature_of(failure.detail, failure.test)
        is_infrastructure = failure.label is FailureLabel.INFRASTRUCTURE
        by_cause[signature, is_infrastructure].append(failure)
    groups = [FailureGroup(signature, members) for (signature, _), members in by_cause.items()]
    labels = list(FailureLabel)
    groups.sort(
        key=lambda group: (labels.index(group.label), -len(group.failures), group.signature)
    )
    return groups
