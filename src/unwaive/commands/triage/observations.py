"""How each attempt at each test ended, by a run's reports or its console logs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from unwaive.evidence.junit_cases import CaseReader
from unwaive.project.project import Project
from unwaive.results import console, contents, junit, report_files
from unwaive.results.contents import Piece
from unwaive.results.junit import Case
from unwaive.results.outcome import Status
from unwaive.results.report_files import Report
from unwaive.results.suite import Suite
from unwaive.util import files
from unwaive.util.errors import UnwaiveError


class Observation(NamedTuple):
    """How one attempt at one test ended, in the run that is to be explained."""

    test: str
    platform: str
    status: Status
    detail: str = ""
    stage: str | None = None
    is_mapped: bool = True  # whether `test` is an id, and not just what the report calls it
    is_wrapper: bool = False  # whether it only starts a pytest of other tests
    origin: str = ""  # what the key of its run starts with
    time: float | None = None  # of its run
    near_match: str = ""  # if it is not mapped
    cause: str = ""  # of an expected failure, if the plugin noted it

    @property
    def has_passed(self) -> bool:
        return self.status in (Status.PASSED, Status.RETRIED)


def observations_in(
    project: Project, paths: Iterable[Path], platform: str | None
) -> Iterator[Observation]:
    """The cases of the JUnit reports and the console logs at `paths`."""
    reader = CaseReader(project, platform)
    report_paths = []
    for path in paths:
        logs = _logs_at(path)
        for log, cases in logs.items():
            report = Report(files.display_path(log.absolute()))
            yield from (_observe(reader, case, report) for case in cases)
        if not logs or (path.is_dir() and report_files.reports_below(path)):
            report_paths.append(path)
    pieces = (each for each in contents.pieces(report_paths) if not each.report.is_export)
    for _, own_pieces in groupby(pieces, _run_of):
        yield from _of_one_run(reader, list(own_pieces))


def _logs_at(path: Path) -> dict[Path, list[Case]]:
    """In a folder, a log counts only where no report stands beside it."""
    if console.is_log(path):
        if cases := console.cases_in(path):
            return {path: cases}
        raise UnwaiveError(
            f"{files.display_path(path)} is no JUnit report, nor a log in which pytest names a "
            "test; run pytest with -v, or with --junitxml"
        )
    if not path.is_dir():
        return {}
    with_reports = {report.parent for report in report_files.reports_below(path)}
    alone = [file for file in files.walk(path) if file.parent not in with_reports]
    logs = [file for file in alone if file.suffix in console.SUFFIXES and console.is_log(file)]
    return {log: cases for log in logs if (cases := console.cases_in(log))}


def _run_of(piece: Piece) -> tuple[Report, int]:
    assert isinstance(piece.content, junit.Batch)
    return piece.report, piece.content.suite.number


def _of_one_run(reader: CaseReader, pieces: Sequence[Piece]) -> Iterator[Observation]:
    attempts = defaultdict(list)
    suite = Suite()
    for piece in pieces:
        assert isinstance(piece.content, junit.Batch)
        suite = piece.content.suite
        for case in piece.content.cases():
            seen = _observe(reader, case, piece.report)
            seen = seen._replace(origin=piece.digest, time=suite.time)
            attempts[seen.test, seen.stage, seen.is_wrapper].append(seen)
    sizes = list(map(len, attempts.values()))
    is_on_purpose = suite.repeats_on_purpose(sum(sizes), max(sizes, default=0))
    for own in attempts.values():
        is_noted = any(seen.status is Status.RETRIED for seen in own)
        yield from own if is_on_purpose and not is_noted else _as_tries(own)


def _as_tries(attempts: list[Observation]) -> list[Observation]:
    """A plugin that retries may write a failed try as a pass. Only the last one is what it says."""
    *earlier, last = attempts
    failed = [seen for seen in earlier if not seen.has_passed]
    if earlier and not failed and last.status is Status.PASSED:
        return [last._replace(status=Status.RETRIED, detail="an attempt failed")]
    return [*failed, last]


def _observe(reader: CaseReader, case: Case, report: Report) -> Observation:
    reported = reader.read(case, report)
    is_lost = not reported.test and reported.status.is_failure
    return Observation(
        test=reported.test or f"{case.get('classname', '')} {case.get('name', '')}".strip(),
        platform=reader.platform_of(reported.stage),
        status=reported.status,
        detail=reported.detail,
        stage=reported.stage,
        is_mapped=bool(reported.test),
        is_wrapper=reported.is_wrapper,
        near_match=reader.ids.near_match(case) if is_lost else "",
        cause=case.get(junit.RETRIED, ""),
    )
