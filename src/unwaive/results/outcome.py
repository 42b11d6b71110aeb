"""One attempt of one test, and what was being tested."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from unwaive.util.patterns import Pattern


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ERRORED = "errored"  # in collection, set-up or teardown
    RETRIED = "retried"  # passed, but not at the first try
    XFAILED = "xfailed"
    TIMED_OUT = "timed-out"
    CRASHED = "crashed"
    INFRASTRUCTURE = "infrastructure"  # ends a streak, but says nothing about the test
    SKIPPED = "skipped"
    STOPPED = "stopped"  # by the budget
    BLOCKED = "blocked"  # by something that is not the test's fault; never stored

    @property
    def is_failure(self) -> bool:
        return self not in _NO_FAILURES


_NO_FAILURES = frozenset([Status.PASSED, Status.SKIPPED, Status.STOPPED, Status.BLOCKED])


class RunMode(StrEnum):
    """The company that a test ran in."""

    APART = "apart"
    NEIGHBOURS = "neighbours"
    SUITE = "suite"  # known from a report


class Revision(NamedTuple):
    """The code that ran: a commit ("" outside git), and a hash of what differs from it ("" if nothing does)."""

    commit: str
    changes: str

    def __str__(self) -> str:
        if not self.commit:
            return "these files"
        return self.commit[:7] + (" with uncommitted changes" if self.changes else "")


@dataclass(frozen=True)
class Run:
    """One pytest process. `key` is unique everywhere, so that a result delivered twice counts once."""

    key: str
    platform: str
    revision: Revision
    environment: str  # "" if it is not known
    mode: RunMode = RunMode.APART

    @property
    def flags(self) -> str:
        """pytest's, which follow the fingerprint. They can make a test much easier, so the evidence names them."""
        return self.environment.partition(" ")[2]


class Outcome(NamedTuple):
    test: str
    status: Status
    run: Run
    time: float
    duration: float = 0.0
    source: str = ""  # a hash of the test's file
    detail: str = ""  # its first line is a summary

    @property
    def summary(self) -> str:
        return self.detail.partition("\n")[0]

    @property
    def counts_against(self) -> bool:
        return self.status.is_failure and self.status is not Status.INFRASTRUCTURE

    def excused(self, signatures: Sequence[Pattern]) -> "Outcome":
        """As an infrastructure fault, if it looks like one."""
        is_foreign = self.status.is_failure and any(
            pattern.search(self.detail) for pattern in signatures
        )
        return self._replace(status=Status.INFRASTRUCTURE) if is_foreign else self
