"""What a review found."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from unwaive.history import Commit
from unwaive.inventory.comparison import ComparedChange
from unwaive.lists.waiver import Waiver
from unwaive.selection.plan import Plan
from unwaive.util.diagnostics import Severity


class ReviewFinding(NamedTuple):
    code: str
    severity: Severity
    message: str
    test: str | None = None
    path: Path | None = None
    line: int | None = None
    lines: tuple[str, str] | None = None  # before and after


class RemovalProof(NamedTuple):
    """Of one removal on one platform."""

    waiver: Waiver
    platform: str
    state: str  # "proven", "accepted" (by the team's lower bar), "unproven", "not run" or "failed"
    evidence: str
    passes_needed: int = 0
    gpu_seconds: float | None = None

    @property
    def finding(self) -> ReviewFinding | None:
        if self.state in ("proven", "accepted"):
            return None
        code, severity = (
            ("failing", Severity.ERROR)
            if self.state == "failed"
            else ("unproven", Severity.WARNING)
        )
        return ReviewFinding(code, severity, self.evidence, self.waiver.test)


@dataclass
class Review:
    changes: list[ComparedChange]
    proofs: list[RemovalProof]
    findings: list[ReviewFinding]
    plan: Plan
    related: list[Commit]
    reviewers: list[str]

    @property
    def verdict(self) -> str:
        """A pass of a loosened test does not prove what the waiver was about."""
        if any(finding.severity is Severity.ERROR for finding in self.findings):
            return "blocked"
        return (
            "needs follow-up"
            if any(finding.code in ("unproven", "loosened") for finding in self.findings)
            else "ready"
        )
