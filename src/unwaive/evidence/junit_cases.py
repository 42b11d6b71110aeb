"""What each case of a report means: which test, on which platform, with what outcome."""

import os
from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from unwaive.ci_conventions import TERMINATED_MESSAGE, TIMED_OUT_PREFIX
from unwaive.evidence.junit_ids import IdResolver
from unwaive.matrix.machine import PLATFORM_VARIABLE, identify
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.results import junit, report_files
from unwaive.results.junit import Case
from unwaive.results.outcome import Status
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import did_you_mean, join_truncated

_STAGE_VARIABLES = ("STAGE_NAME", "CI_JOB_NAME", "GITHUB_JOB", "BUILDKITE_STEP_KEY", "CIRCLE_JOB")


class ReportedCase(NamedTuple):
    test: str | None  # None if it names no known test
    stage: str | None
    status: Status
    detail: str
    is_wrapper: bool = False


class CaseReader:
    def __init__(self, project: Project, platform: str | None) -> None:
        self.mapper = IdResolver(project)
        self._project, self._stated = project, platform
        self.platform_of, self.stage_of = cache(self._platform_of), lru_cache(1)(self._stage_of)

    def read(self, case: Case, report: report_files.Report) -> ReportedCase:
        stage, path, prefix = self.mapper.place(case.get("classname", ""))
        test = prefix + case["name"] if path and case.get("name") else None
        if case.get("classname", "") in ("", stage):
            named_stage, test = self.mapper.without_class(case)
            stage = stage or named_stage
        status, detail = self._outcome(case)
        if status.is_failure and report.is_superseded:
            status = Status.INFRASTRUCTURE
        canonical = test and self._project.tests.rules.canonical(test)
        return ReportedCase(
            canonical, stage or self.stage_of(report), status, detail, canonical != test
        )

    def _stage_of(self, report: report_files.Report) -> str | None:
        """By its archive; or by a folder or file that is named after a platform, as in `H100/junit.xml`."""
        fleet, path = self._project.platforms, PurePosixPath(report.name)
        known = {*fleet.declared, *self._project.matrix.platform_names}
        names = (
            name for name in (path.stem, path.parent.name) if fleet.resolve(name).name in known
        )
        return report.stage or next(names, None)

    def _outcome(self, case: Case) -> tuple[Status, str]:
        status, detail = Status(case.get(junit.VERDICT, "passed")), case.get(junit.DETAIL, "")
        if status is Status.SKIPPED:
            return Status.XFAILED if case.get(junit.KIND) == "pytest.xfail" else status, detail
        if status is Status.PASSED:
            if junit.RETRIED not in case and case.get("isrerun") != "true":
                return status, case.get(junit.SCORES, "")
            status, detail = Status.RETRIED, case.get(junit.RETRIED, "")
        if TERMINATED_MESSAGE in detail:
            status = Status.TIMED_OUT if detail.startswith(TIMED_OUT_PREFIX) else Status.CRASHED
        if any(pattern.search(detail) for pattern in self._project.settings.results.signatures):
            status = Status.INFRASTRUCTURE
        return status, detail

    def _platform_of(self, stage: str | None) -> str:
        project, fleet = self._project, self._project.platforms
        usual = (
            fleet.resolve(os.environ[name]).name for name in _STAGE_VARIABLES if name in os.environ
        )
        name = self._stated or stage or os.environ.get(PLATFORM_VARIABLE)
        name = name or next(
            (each for each in usual if each in fleet.declared or fleet.is_known(each)), None
        )
        platform = identify(fleet, name).name
        choices = list(fleet.declared) or (
            project.matrix.platform_names if project.matrix.is_declared else []
        )
        if (platform == UNNAMED and choices) or (fleet.declared and platform not in choices):
            what = (
                f"{platform} is not a declared platform"
                if name
                else "the report does not say where it ran"
            )
            advice = did_you_mean(platform, choices) if name else ""
            raise UnwaiveError(
                f"{what}: give --platform one of {join_truncated(choices, 12)}{advice}"
            )
        return platform
