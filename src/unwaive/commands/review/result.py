"""What a review found."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from unwaive.history import Commit
from unwaive.inventory.comparison import Compared
from unwaive.lists.waiver import Waiver
from unwaive.selection.plan import Plan
from unwaive.util.diagnostics import Severity


class Remark(NamedTuple):
    code: str
    severity: Severity
    message: str
    test: str | None = None
    path: Path | None = None
    line: int | None = None
    lines: tuple[str, str] | None = None  # before and after


class Proof(NamedTuple):
    """Of one removal on one platform."""

    waiver: Waiver
    platform: str
    state: str  # "proven", "accepted" (by the team's lower bar), "unproven", "not run" or "failed"
    evidence: str
    passes_needed: int = 0
    gpu_seconds: float | None = None

    @property
    def remark(self) -> Remark | None:
        if self.state in ("proven", "accepted"):
            return None
        code, severity = ("failing", Severity.ERROR) if self.state == "failed" else ("unproven", Severity.WARNING)
        return Remark(code, severity, self.evidence, self.waiver.test)


@dataclass
class Review:
    changes: list[Compared]
    proofs: list[Proof]
    remarks: list[Remark]
    plan: Plan
    related: list[Commit]
    reviewers: list[str]

    @property
    def verdict(self) -> str:
        """A pass of a loosened test does not prove what the waiver was about."""
        if any(remark.severity is Severity.ERROR for remark in self.remarks):
            return "blocked"
        return "needs follow-up" if any(remark.code in ("unproven", "loosened") for remark in self.remarks) else "ready"
