"""What triage found."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import NamedTuple

from unwaive.lists.waiver import Waiver
from unwaive.results.outcome import Status
from unwaive.results.signature import summary_of


class FailureLabel(StrEnum):
    """What is known of a failure. The most urgent comes first."""

    NEW = "new"
    STALE_MARK = "stale-mark"
    FAILING_ON_TARGET = "failing-on-target"
    FLAKY = "flaky"
    WAIVED_ELSEWHERE = "waived-elsewhere"
    INFRASTRUCTURE = "infrastructure"


class Relapse(NamedTuple):
    """The recent removal of a failing test's waiver."""

    commit: str
    day: date
    subject: str
    evidence: str  # on which it was removed

    def __str__(self) -> str:
        removal = f"{self.commit[:7]} ({self.subject}) on {self.day}"
        return (
            f"a relapse: its waiver was removed by {removal}, with this evidence: {self.evidence}"
        )


@dataclass
class Failure:
    """One test that failed on one platform."""

    test: str
    platform: str
    status: Status
    detail: str
    is_mapped: bool  # whether `test` is an id, and not just what the report calls it
    time: float | None = None  # of its run, if the report gives one
    near_match: str = ""  # the test that may be meant, if there is none of this name
    label: FailureLabel = FailureLabel.NEW
    evidence: str = ""
    relapse: Relapse | None = None


@dataclass
class FailureGroup:
    """Failures that seem to have one cause."""

    signature: str
    failures: list[Failure]

    @property
    def label(self) -> FailureLabel:
        """The most urgent label among its failures."""
        labels = {failure.label for failure in self.failures}
        return next(label for label in FailureLabel if label in labels)

    @property
    def message(self) -> str:
        return summary_of(self.failures[0].detail) or self.signature

    @property
    def evidence(self) -> str:
        label = self.label
        return next(failure.evidence for failure in self.failures if failure.label is label)


@dataclass
class Triage:
    """The explanation of one run, and the waivers that were added for it."""

    groups: list[FailureGroup] = field(default_factory=list)
    cases: int = 0
    # By test: the platforms on which it passed.
    passed: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    added: list[Waiver] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
