"""Put CI's reports and other machines' exports into the store."""

import hashlib
import math
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import NamedTuple

from unwaive import ids
from unwaive.evidence.history import ResultHistory
from unwaive.evidence.junit_cases import CaseReader, ReportedCase
from unwaive.inventory.load import load_waivers
from unwaive.project.project import Project
from unwaive.results import contents, export, junit, report_files
from unwaive.results.junit import Case
from unwaive.results.outcome import Revision, Run, RunMode, Status
from unwaive.store.writer import Passes, Row, Writer
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import count

_COMMIT_VARIABLES = ("GITHUB_SHA", "CI_COMMIT_SHA", "GIT_COMMIT", "BUILDKITE_COMMIT", "CIRCLE_SHA1")
_MAX_NAMED = 100
_CLOCKS_MAY_DIFFER = 86400
MIN_IN_A_BROKEN_RUN, SHARE_IN_A_BROKEN_RUN = 20, 0.9


@dataclass
class Ingested:
    counts: Counter[str] = field(default_factory=Counter)
    reports: int = 0
    repeated: int = 0
    stored: int = 0
    unmapped: int = 0
    unmapped_names: list[str] = field(default_factory=list)
    platforms: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


class _Results(NamedTuple):
    rows: list[Row]
    passes: list[Passes]


def is_broken(ran: int, failed: int) -> bool:
    return ran >= MIN_IN_A_BROKEN_RUN and failed >= SHARE_IN_A_BROKEN_RUN * ran


def revision_named(evidence: ResultHistory, commit: str | None) -> Revision:
    name = commit or next(filter(None, map(os.environ.get, _COMMIT_VARIABLES)), None)
    if not name:
        return evidence.revision
    if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", name) or not evidence.repository:
        return Revision(name, "")
    return Revision(evidence.repository.commit_of(name), "")


def ingest(
    project: Project, paths: Iterable[Path], platform: str | None, commit: str | None
) -> Ingested:
    """All or nothing."""
    with closing(ResultHistory(project)) as evidence:
        with evidence.store.writing() as writer:
            ingestion = _Ingestion(
                project,
                evidence,
                writer,
                CaseReader(project, platform),
                revision_named(evidence, commit),
            )
            with closing(contents.pieces(paths)) as pieces:
                ingestion.take(pieces)
        evidence.share()
    ingestion.result.notes += evidence.troubles
    return ingestion.result


class _Ingestion:
    def __init__(
        self,
        project: Project,
        evidence: ResultHistory,
        writer: Writer,
        interpreter: CaseReader,
        revision: Revision,
    ) -> None:
        self._project, self._history, self._writer = project, evidence, writer
        self._interpreter, self._revision = interpreter, revision
        self._matcher = load_waivers(project, missing_ok=True).matcher
        self._source, self._short_way = (
            cache(self._hash_of),
            lru_cache(100_000)(self._find_short_way),
        )
        self._retried: set[tuple[str | None, str]] = set()
        self.result = Ingested()
        made = (
            evidence.repository
            and revision.commit
            and evidence.repository.ask("log", "-1", "--format=%ct", revision.commit)
        )
        self._warn_before = int(made) - _CLOCKS_MAY_DIFFER if made else -math.inf

    def take(self, pieces: Iterable[contents.Piece]) -> None:
        for _, bundle in groupby(pieces, attrgetter("bundle")):
            self._retried.clear()
            for (report, digest), own in groupby(bundle, attrgetter("report", "digest")):
                self.result.reports += 1
                self._take_report(report, digest, own)

    def _take_export(self, report: report_files.Report, digest: str, data: bytes) -> None:
        parsed = export.parse_export(data, report.name)
        for each in parsed.outcomes:
            plain = each.status in (Status.PASSED, Status.ERRORED)
            self.result.counts[
                each.status.value if plain else "failed" if each.status.is_failure else "skipped"
            ] += 1
            self.result.platforms.add(each.run.platform)
        is_new = self._writer.is_new(digest)
        self._writer.add_export(parsed if is_new else export.Export([], {}))
        self.result.stored += len(parsed.outcomes) * is_new
        self.result.repeated += not is_new

    def _take_report(
        self, report: report_files.Report, digest: str, pieces: Iterable[contents.Piece]
    ) -> None:
        now = time.time()
        runs: dict[str, Run | None] = {}
        ran: Counter[str] = Counter()
        failed: Counter[str] = Counter()
        seen: dict[str, set[int]] = defaultdict(set)
        when = 0.0
        for *_, stated_time, batch in pieces:
            if isinstance(batch, bytes):
                self._take_export(report, digest, batch)
                return
            for stage, (rows, passes) in self._by_stage(batch, report).items():
                platform, when = (
                    self._interpreter.platform_of(stage),
                    when or min(stated_time or now, now),
                )
                if platform not in runs:
                    # Without a time in it, the same bytes may well come from two commits.
                    key = f"{digest}-{platform}-{'' if stated_time else self._revision.commit}"
                    runs[platform] = (
                        Run(key, platform, self._revision, "", RunMode.SUITE)
                        if self._writer.is_new(key)
                        else None
                    )
                if run := runs[platform]:
                    self._writer.add_reported(run, when, rows, passes, seen[platform])
                    stored = len(rows) + sum(len(tests) for _, tests, _ in passes)
                    self.result.stored += stored
                    counted = [row for row in rows if row[1] != "passed"]
                    bad = [
                        row
                        for row in counted
                        if row[1] != "skipped" and not self._matcher.covering(row[0])
                    ]
                    ran[platform] += stored - len(counted) + len(bad)
                    failed[platform] += len(bad)
        self.result.platforms.update(runs)
        if any(runs.values()) and when < self._warn_before:
            self._warn_before = -math.inf
            warning = f"{report.name} is older than {self._revision}, which it now counts for; is --commit missing?"
            self.result.notes.append(warning)
        self.result.repeated += bool(runs) and not any(runs.values())
        for platform, run in runs.items():
            if run and not report.holds_retries and is_broken(ran[platform], failed[platform]):
                self._writer.excuse(run)
                share = f"{failed[platform]:,} of {count(ran[platform], 'test')} failed"
                self.result.notes.append(
                    f"{report.name}: {share}, so the run is left out of the failure rates"
                )

    def _by_stage(
        self, batch: junit.Batch, report: report_files.Report
    ) -> dict[str | None, _Results]:
        """Nearly every case is a plain pass, and those take the short way."""
        results: dict[str | None, _Results] = defaultdict(lambda: _Results([], []))
        usual_stage, has_retries = (
            self._interpreter.stage_of(report),
            self._retried or report.holds_retries,
        )
        rest = junit.Batch([], batch.others)
        for classname, group in groupby(batch.plain, itemgetter(0)):
            if not has_retries and (place := self._short_way(classname, usual_stage)):
                stage, prefix, source = place
                _, names, times = zip(*group, strict=True)
                results[stage].passes.append(
                    Passes(source, [prefix + name for name in names], junit.seconds_of(times))
                )
            else:
                rest.plain.extend(group)
        self.result.counts.update(
            [case.get(junit.VERDICT, "passed") for case in batch.others], passed=len(batch.plain)
        )
        for case in rest.cases():
            reading = self._interpreter.read(case, report)
            if not reading.test:
                self._note_unmapped(case)
            elif self._is_evidence(reading, reading.test, report):
                [seconds], source = (
                    junit.seconds_of([case.get("time", "")]),
                    self._source(ids.path_of(reading.test)),
                )
                results[reading.stage].rows.append(
                    Row(reading.test, reading.status.value, seconds, source, reading.detail)
                )
        return results

    def _find_short_way(
        self, classname: str, usual_stage: str | None
    ) -> tuple[str | None, str, str] | None:
        """The stage, the start of the ids, and the file's hash; None where each case must be looked at."""
        stage, path, prefix = self._interpreter.mapper.place(classname)
        wrapper = self._project.tests.layout.wrapper
        if not path or (wrapper and path == wrapper.file):
            return None
        return stage or usual_stage, prefix, self._source(path)

    def _is_evidence(self, reading: ReportedCase, test: str, report: report_files.Report) -> bool:
        """A skip may be the waiver's own, or stand for a reused pass. A wrapper only repeats its inner run."""
        if report.holds_retries:
            self._retried.add((reading.stage, test))
        elif (reading.stage, test) in self._retried:
            return False
        if reading.status is Status.SKIPPED:
            excuses = self._project.settings.sweep.hardware_skips
            is_waived = any(
                w.reason and w.reason in reading.detail for w in self._matcher.covering(test)
            )
            return not is_waived and any(pattern.search(reading.detail) for pattern in excuses)
        return "::" in test and (
            not reading.is_wrapper or reading.status in (Status.TIMED_OUT, Status.CRASHED)
        )

    def _note_unmapped(self, case: Case) -> None:
        self.result.unmapped += 1
        if len(self.result.unmapped_names) < _MAX_NAMED:
            self.result.unmapped_names.append(
                f"{case.get('classname', '')} {case.get('name', '')}".strip()
            )

    def _hash_of(self, path: str) -> str:
        """Of the test's file as it was in that run, in the way that the probe takes it."""
        project, file = self._project, self._project.tests.file_of(path)
        if self._changed_files is None:
            return ""
        data = (self._as_it_was if file in self._changed_files else project).tree.read(file)
        return hashlib.sha256(data).hexdigest()[:16] if data is not None else ""

    @cached_property
    def _as_it_was(self) -> Project:
        return self._project.at_commit(self._revision.commit)

    @cached_property
    def _changed_files(self) -> set[Path] | None:
        """Since the run. None if this clone does not have its commit."""
        try:
            is_same = self._revision == self._history.revision
            return (
                set()
                if is_same
                else set(self._project.repository.changed_since(self._revision.commit))
            )
        except UnwaiveError:
            return None
