"""Explain a failed run: its failures by cause, and what is known of each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from unwaive import ids
from unwaive.commands.triage.labels import Labeller
from unwaive.commands.triage.result import Failure, FailureGroup, FailureLabel, Triage
from unwaive.evidence.history import ResultHistory
from unwaive.evidence.junit_cases import CaseReader
from unwaive.project.project import Project
from unwaive.results import contents, junit
from unwaive.results.outcome import Status
from unwaive.results.signature import signature_of


class Observation(NamedTuple):
    test: str
    platform: str
    status: Status
    detail: str = ""
    stage: str | None = None
    is_mapped: bool = True
    is_wrapper: bool = False
    origin: str = ""  # what the key of its run starts with


def triage(
    project: Project, paths: Iterable[Path], platform: str | None = None, base: str | None = None
) -> Triage:
    return explain(project, observations_in(project, paths, platform), base)


def observations_in(
    project: Project, paths: Iterable[Path], platform: str | None
) -> Iterator[Observation]:
    interpreter = CaseReader(project, platform)
    for _, report, digest, _, content in contents.pieces(paths):
        for case in content.cases() if isinstance(content, junit.Batch) else ():
            test, stage, status, detail, is_wrapper = interpreter.read(case, report)
            name = test or f"{case.get('classname', '')} {case.get('name', '')}".strip()
            yield Observation(
                name,
                interpreter.platform_of(stage),
                status,
                detail,
                stage,
                bool(test),
                is_wrapper,
                digest,
            )


def explain(project: Project, observations: Iterable[Observation], base: str | None) -> Triage:
    result, digests = Triage(), set()
    failures: dict[tuple[str, str, bool], Failure] = {}
    for test, platform, status, detail, _, is_mapped, is_wrapper, origin in observations:
        result.cases += 1
        digests.add(origin)
        if status in (Status.PASSED, Status.RETRIED) and not is_wrapper:
            result.passed[test].add(platform)
        if status.is_failure and status is not Status.XFAILED:
            key = test, platform, is_wrapper and status in (Status.FAILED, Status.ERRORED)
            failures.setdefault(key, Failure(test, platform, status, detail, is_mapped))
    found = _without_wrappers(project, failures)
    with closing(ResultHistory(project)) as evidence:
        Labeller(project, evidence, base, digests, result.passed).label(found)
    groups = defaultdict(list)
    for failure in found:
        groups[
            signature_of(failure.detail, failure.test), failure.label is FailureLabel.INFRASTRUCTURE
        ].append(failure)
    order = list(FailureLabel)
    result.groups = [FailureGroup(signature, members) for (signature, _), members in groups.items()]
    result.groups.sort(
        key=lambda group: (order.index(group.label), -len(group.failures), group.signature)
    )
    return result


def _without_wrappers(
    project: Project, failures: dict[tuple[str, str, bool], Failure]
) -> list[Failure]:
    """A wrapper fails because its inner test did, and that is one fault."""
    inner = {
        (name, platform)
        for test, platform, is_wrapper in failures
        if not is_wrapper
        for name in ids.enclosing(test)
    }
    return [
        failure
        for (test, platform, is_wrapper), failure in failures.items()
        if not (
            is_wrapper
            and any((path, platform) in inner for path in project.tests.query_for(test).paths)
        )
    ]
