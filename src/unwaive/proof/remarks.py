"""What a sweep must remember of its own decisions about a test.

A remark is stored as an outcome that was stopped before it began. So it travels with the results
through every kind of store, and says nothing for or against the test.
"""

from unwaive.proof.state import ProofState
from unwaive.results.outcome import Outcome, Run, Status

PASSED_OVER = "passed over, as it keeps failing in the same way"
_HEEDED = "tried at once, as "


def remark(test: str, run: Run, time: float, text: str) -> Outcome:
    return Outcome(test, Status.STOPPED, run, time, detail=text)


def heeded(hint: str) -> str:
    """The remark that a sign of a mend has had its try."""
    return _HEEDED + hint


def is_remark(outcome: Outcome) -> bool:
    is_stop = outcome.status is Status.STOPPED
    return is_stop and outcome.detail.startswith((PASSED_OVER, _HEEDED))


def times_passed_over(proof: ProofState) -> int:
    """By how many sweeps, since the test last ran."""
    since = proof.last.time if proof.last else 0
    return sum(stop.detail == PASSED_OVER and stop.time > since for stop in proof.stops)


def time_heeded(proof: ProofState, hint: str) -> float | None:
    """When the test was tried because of this hint, if it was."""
    return next((stop.time for stop in proof.stops if stop.detail == heeded(hint)), None)
