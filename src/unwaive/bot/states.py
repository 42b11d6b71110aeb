"""What the bot can be asked to do, and how its jobs and their stages end."""

from enum import StrEnum
from typing import NamedTuple


class Verb(StrEnum):
    """The first word of a command. The journal stores these values."""

    RUN = "run"
    VERIFY = "verify"
    SKIP = "skip"
    REUSE_PIPELINE = "reuse-pipeline"
    KILL = "kill"
    HELP = "help"


class JobStatus(StrEnum):
    """How the handling of a comment ended. The journal stores these values."""

    SUCCESS = "SUCCESS"
    FAILURE = "FAILURE"
    UNSTABLE = "UNSTABLE"  # nothing failed, but not all that was asked for was done
    ABORTED = "ABORTED"
    IGNORED = "IGNORED"  # no job was started, and nobody is answered
    REFUSED = "REFUSED"  # no job was started, and the author is told why


class StageState(StrEnum):
    """How a stage ended."""

    PASSED = "passed"
    FAILED = "failed"
    REUSED = "reused"  # an earlier job saw it pass on the same commit
    INCOMPLETE = "incomplete"


class StageResult(NamedTuple):
    """How a stage ended and, if it is incomplete, why."""

    state: StageState
    reason: str = ""

    @classmethod
    def incomplete(cls, reason: str) -> "StageResult":
        return cls(StageState.INCOMPLETE, reason)

    @property
    def has_passed(self) -> bool:
        return self.state in (StageState.PASSED, StageState.REUSED)

    @property
    def has_failed(self) -> bool:
        return self.state is StageState.FAILED

    def __str__(self) -> str:
        return self.reason if self.state is StageState.INCOMPLETE else self.state.value
