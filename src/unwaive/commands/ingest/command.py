"""Puts CI's reports and other machines' exports into the store."""

import math
import os
import re
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from unwaive.commands.ingest.result import IngestResult
from unwaive.commands.ingest.rows import RowMaker, SourceHashes, StageResults
from unwaive.evidence.history import ResultHistory, open_history
from unwaive.evidence.junit_cases import CaseReader
from unwaive.inventory.load import load_waivers
from unwaive.project.project import Project
from unwaive.results import contents, export
from unwaive.results.contents import Piece
from unwaive.results.outcome import Revision, Run, RunMode, Status
from unwaive.results.report_files import Report
from unwaive.store.writer import Writer
from unwaive.util.words import count

# Where GitHub Actions, GitLab, Jenkins, Buildkite and CircleCI give a job's commit.
_COMMIT_VARIABLES = ("GITHUB_SHA", "CI_COMMIT_SHA", "GIT_COMMIT", "BUILDKITE_COMMIT", "CIRCLE_SHA1")
_WHOLE_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_CLOCKS_MAY_DIFFER = 86400
# A run in which this share of at least so many tests fail was broken as a whole.
_MIN_TESTS_IN_A_BROKEN_RUN = 20
_FAILING_SHARE_IN_A_BROKEN_RUN = 0.9


def ingest(
    project: Project, paths: Iterable[Path], platform: str | None, commit: str | None
) -> IngestResult:
    """Stores the reports and exports at `paths`: all of them, or after an error none."""
    with open_history(project) as evidence:
        with evidence.store.writing() as writer, closing(contents.pieces(paths)) as pieces:
            revision = _revision_named(evidence, commit)
            ingestion = _Ingestion(project, evidence, writer, platform, revision)
            ingestion.take(pieces)
        evidence.share()
    ingestion.result.notes += evidence.troubles
    return ingestion.result


def _revision_named(evidence: ResultHistory, commit: str | None) -> Revision:
    """What ran: by the flag, or else by CI's variables, or else what is checked out."""
    name = commit or next(filter(None, map(os.environ.get, _COMMIT_VARIABLES)), None)
    if not name:
        return evidence.revision
    if _WHOLE_HASH.fullmatch(name) or not evidence.repository:
        return Revision(name, "")
    return Revision(evidence.repository.commit_of(name), "")


@dataclass
class _ReportedRun:
    """One platform's share of a report, as far as it has been stored."""

    run: Run
    time: float
    is_new: bool
    seen: set[int] = field(default_factory=set)  # for the writer
    # Neither counts skips, nor the failures of waived tests.
    ran: int = 0
    failed: int = 0

    @property
    def is_broken(self) -> bool:
        is_large = self.ran >= _MIN_TESTS_IN_A_BROKEN_RUN
        return is_large and self.failed >= _FAILING_SHARE_IN_A_BROKEN_RUN * self.ran


class _Ingestion:
    """One transaction of `ingest`."""

    def __init__(
        self,
        project: Project,
        evidence: ResultHistory,
        writer: Writer,
        platform: str | None,
        revision: Revision,
    ) -> None:
        self.result = IngestResult()
        self._writer = writer
        self._revision = revision
        self._reader = CaseReader(project, platform)
        self._matcher = load_waivers(project, missing_ok=True).matcher
        hashes = SourceHashes(project, revision, is_checked_out=revision == evidence.revision)
        self._rows = RowMaker(project, self._reader, self._matcher, hashes, self.result)
        self._warn_before = _commit_time(evidence, revision) - _CLOCKS_MAY_DIFFER

    def take(self, pieces: Iterable[Piece]) -> None:
        for _, bundle in groupby(pieces, attrgetter("bundle")):
            self._rows.start_bundle()
            for (report, _), own_pieces in groupby(bundle, attrgetter("report", "digest")):
                self.result.reports += 1
                self._take_report(report, own_pieces)

    def _take_report(self, report: Report, pieces: Iterable[Piece]) -> None:
        runs: dict[str, _ReportedRun] = {}
        for piece in pieces:
            if isinstance(piece.content, bytes):
                self._take_export(piece, piece.content)
                return
            for stage, results in self._rows.by_stage(piece.content, report).items():
                platform = self._reader.platform_of(stage)
                if platform not in runs:
                    runs[platform] = self._start_run(piece, platform)
                if runs[platform].is_new:
                    self._store(runs[platform], results)
        self.result.platforms.update(runs)
        new_runs = [reported for reported in runs.values() if reported.is_new]
        if runs and not new_runs:
            self.result.repeated += 1
        for reported in new_runs:
            self._check_run(report, reported)

    def _take_export(self, piece: Piece, data: bytes) -> None:
        parsed = export.parse_export(data, piece.report.name)
        for outcome in parsed.outcomes:
            self.result.counts[_junit_verdict(outcome.status)] += 1
            self.result.platforms.add(outcome.run.platform)
        if self._writer.is_new(piece.digest):
            self._writer.add_export(parsed)
            self.result.stored += len(parsed.outcomes)
        else:
            self.result.repeated += 1

    def _start_run(self, piece: Piece, platform: str) -> _ReportedRun:
        # Without a time in it, the same bytes may well come from two commits.
        commit = "" if piece.time else self._revision.commit
        key = f"{piece.digest}-{platform}-{commit}"
        run = Run(key, platform, self._revision, "", RunMode.SUITE)
        now = time.time()
        return _ReportedRun(run, min(piece.time or now, now), is_new=self._writer.is_new(key))

    def _store(self, reported: _ReportedRun, results: StageResults) -> None:
        rows, passes = results
        self._writer.add_reported(reported.run, reported.time, rows, passes, reported.seen)
        self.result.stored += results.size
        not_passed = [row for row in rows if row.status != Status.PASSED]
        failures = [row for row in not_passed if row.status != Status.SKIPPED]
        unwaived = [row for row in failures if not self._matcher.covering(row.test)]
        reported.ran += results.size - len(not_passed) + len(unwaived)
        reported.failed += len(unwaived)

    def _check_run(self, report: Report, reported: _ReportedRun) -> None:
        if reported.time < self._warn_before:
            self._warn_before = -math.inf  # Once is enough.
            self.result.notes.append(
                f"{report.name} is older than {self._revision}, which it now counts for; "
                "is --commit missing?"
            )
        if reported.is_broken and not report.holds_retries:
            self._writer.excuse(reported.run)
            self.result.notes.append(
                f"{report.name}: {reported.failed:,} of {count(reported.ran, 'test')} failed, "
                "so the run is left out of the failure rates"
            )


def _commit_time(evidence: ResultHistory, revision: Revision) -> float:
    """When the commit was made; the dawn of time if this clone cannot tell."""
    if not (evidence.repository and revision.commit):
        return -math.inf
    seconds = evidence.repository.ask("log", "-1", "--format=%ct", revision.commit)
    return int(seconds) if seconds else -math.inf


def _junit_verdict(status: Status) -> Status:
    if status in (Status.PASSED, Status.ERRORED):
        return status
    return Status.FAILED if status.is_failure else Status.SKIPPED
