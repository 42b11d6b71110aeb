"""Which code a reported run tested, as far as the flag, CI and the clocks tell."""

import math
import os
import re
from contextlib import suppress
from enum import Enum, auto

from unwaive.evidence.history import ResultHistory
from unwaive.results.outcome import Revision
from unwaive.results.report_files import Report
from unwaive.util.git import Repository

# Where GitHub Actions, GitLab, Jenkins, Buildkite and CircleCI give a job's commit.
_COMMIT_VARIABLES = ("GITHUB_SHA", "CI_COMMIT_SHA", "GIT_COMMIT", "BUILDKITE_COMMIT", "CIRCLE_SHA1")
_WHOLE_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_CLOCKS_MAY_DIFFER = 86400


class Age(Enum):
    """When a run began, against when the assumed code was written."""

    CURRENT = auto()  # or the user has named the commit
    DOUBTFUL = auto()  # before it, but a wrong clock or a missing zone could explain that
    OLD = auto()


class Dating:
    """The revision that reports are filed under, and whether a run can have tested it."""

    def __init__(self, evidence: ResultHistory, commit: str | None) -> None:
        self.revision = _revision_named(evidence, commit)
        self._is_stated = bool(commit)
        self._written = _time_written(evidence, self.revision)

    def age_of(self, time: float | None) -> Age:
        if self._is_stated or time is None or time >= self._written:
            return Age.CURRENT
        return Age.DOUBTFUL if time > self._written - _CLOCKS_MAY_DIFFER else Age.OLD

    def warning(self, report: Report, time: float | None) -> str:
        """What to tell the user of a run that began then; "" if nothing."""
        older = f"{report.name} is older than {self.revision}"
        if self.age_of(time) is not Age.CURRENT:
            return (
                f"{older}, so the passes of such reports prove nothing; "
                "ingest them again with --commit and the commit that they ran"
            )
        if time is not None and time < self._written - _CLOCKS_MAY_DIFFER:
            return f"{older}, which it now counts for; is --commit missing?"
        return ""


def _revision_named(evidence: ResultHistory, commit: str | None) -> Revision:
    """What ran: by the flag, or else by CI's variables, or else what is checked out."""
    name = commit or next(filter(None, map(os.environ.get, _COMMIT_VARIABLES)), None)
    if not name:
        return evidence.revision
    if _WHOLE_HASH.fullmatch(name) or not evidence.repository:
        return Revision(name, "")
    return Revision(evidence.repository.commit_of(name), "")


def _time_written(evidence: ResultHistory, revision: Revision) -> float:
    """Since when this code has existed; the dawn of time if this clone cannot tell."""
    repository = evidence.repository
    if not (repository and revision.commit):
        return -math.inf
    twins = evidence.rule.twins
    commits = twins if revision.commit in twins else [revision.commit]
    seconds = repository.ask("log", "--no-walk", "--format=%ct", *commits, "--") or ""
    times = [float(word) for word in seconds.split() if word.isdigit()]
    committed = min(times, default=-math.inf)
    return max(committed, _last_edit(repository)) if revision.changes else committed


def _last_edit(repository: Repository) -> float:
    """When uncommitted Python was last saved. Other files may be the tests' own output."""
    latest = -math.inf
    for path in repository.changed_since("HEAD"):
        if path.suffix == ".py":
            with suppress(OSError):
                # A timestamp may lack the fraction of its second.
                latest = max(latest, math.floor(path.stat().st_mtime))
    return latest
