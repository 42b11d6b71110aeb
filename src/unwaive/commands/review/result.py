"""What a review found."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from unwaive.history import Commit
from unwaive.inventory.comparison import ComparedChange
from unwaive.lists.waiver import Waiver
from unwaive.selection.plan import Plan
from unwaive.util.diagnostics import Severity

# These stand in for a platform: where a removal is judged as a whole, and for those not known.
ALL_PLATFORMS = "all"
OTHER_PLATFORMS = "others"
# The codes of the findings that ask for follow-up. A pass of a loosened test does not prove what
# the waiver was about.
UNPROVEN = "unproven"
LOOSENED = "loosened"
PIN_OVERRIDDEN = "pin-overridden"


class ReviewVerdict(StrEnum):
    """Whether a change may be merged."""

    READY = "ready"
    NEEDS_FOLLOW_UP = "needs follow-up"
    BLOCKED = "blocked"


class RemovalState(StrEnum):
    """How well a removal is supported on one platform."""

    PROVEN = "proven"
    ACCEPTED = "accepted"  # by the team's lower bar, or because there is nothing to prove
    UNPROVEN = "unproven"
    NOT_RUN = "not run"
    FAILED = "failed"

    @property
    def is_enough(self) -> bool:
        return self in (RemovalState.PROVEN, RemovalState.ACCEPTED)


class ReviewFinding(NamedTuple):
    """Something that the author or a reviewer should know."""

    code: str
    severity: Severity
    message: str
    test: str | None = None
    path: Path | None = None
    line: int | None = None
    lines: tuple[str, str] | None = None  # before and after


class RemovalProof(NamedTuple):
    """The evidence for one removal on one platform."""

    waiver: Waiver
    platform: str
    state: RemovalState
    evidence: str
    passes_needed: int = 0
    gpu_seconds: float | None = None

    @property
    def finding(self) -> ReviewFinding | None:
        if self.state.is_enough:
            return None
        if self.state is RemovalState.FAILED:
            return ReviewFinding("failing", Severity.ERROR, self.evidence, self.waiver.test)
        return ReviewFinding(UNPROVEN, Severity.WARNING, self.evidence, self.waiver.test)


@dataclass
class Review:
    """The whole review of one change."""

    changes: list[ComparedChange]
    proofs: list[RemovalProof]
    findings: list[ReviewFinding]
    plan: Plan
    related: list[Commit]
    reviewers: list[str]

    @property
    def verdict(self) -> ReviewVerdict:
        if any(finding.severity is Severity.ERROR for finding in self.findings):
            return ReviewVerdict.BLOCKED
        if any(finding.code in (UNPROVEN, LOOSENED, PIN_OVERRIDDEN) for finding in self.findings):
            return ReviewVerdict.NEEDS_FOLLOW_UP
        return ReviewVerdict.READY
