"""When a test may run in ordinary CI under an XFAIL, and when it must be skipped again."""

import math
from collections.abc import Sequence
from itertools import takewhile

from unwaive.proof import remarks, rule
from unwaive.proof.state import ProofState, Shortfall
from unwaive.results.outcome import Outcome, RunMode, Status

# An XFAIL excuses neither of these.
MISHAPS = (Status.TIMED_OUT, Status.CRASHED)
_PASSES_AFTER_A_MISHAP = 5
_RECENT_RUNS = 10
# CI's machines may be busier than the sweep's, and a test may come first and pay for fixtures.
_LIMIT_FACTOR = 3
_LIMIT_MARGIN = 10
_DAY = 86400
# A mend may come from where no diff shows it, as in a wheel.
_LONGEST_BAR = 14 * _DAY
_LONGEST_SILENCE = 2 * _DAY


def passes_before_entering(proof: ProofState) -> int:
    """How many it still lacks. The last must be on the present code."""
    lacking = _passes_owed(proof.history, proof.needed)
    is_passing_now = proof.shortfall and proof.is_fresh
    return max(lacking, 0 if is_passing_now else 1)


def is_screened(proof: ProofState) -> bool:
    """Whether it has passed enough for probation, and CI could give it the rest."""
    can_be_proven = proof.shortfall not in (None, Shortfall.HIGHER_LIMIT)
    return can_be_proven and not passes_before_entering(proof)


def time_limit(proofs: Sequence[ProofState]) -> int:
    """The seconds that CI should allow each of these tests."""
    longest = max(outcome.duration for proof in proofs for outcome in proof.streak)
    return math.ceil(_LIMIT_FACTOR * longest + _LIMIT_MARGIN)


def reason_to_leave(proof: ProofState) -> Outcome | None:
    """The hang, crash or repeated failure that ends the probation of a test."""
    if proof.is_cleared:
        return None
    if _passes_owed(proof.since_waiver, proof.needed):
        return next(each for each in reversed(proof.since_waiver) if each.status in MISHAPS)
    return _repeated_failure(_spells(proof.since_waiver)[-1])


def setback(proof: ProofState, hint: str, now: float) -> Outcome | None:
    """The failure in CI that ended its last probation, while that bars another.

    The bar is also lifted by a change that may have mended the test, which the caller must see to.
    """
    latest = next(reversed(setbacks(proof)), None)
    if not latest or now - latest.time > _LONGEST_BAR:
        return None
    is_news = hint and (remarks.time_heeded(proof, hint) or now) > latest.time
    return None if is_news else latest


def setbacks(proof: ProofState) -> list[Outcome]:
    """The failure that ended each of its probations, oldest first."""
    first, *later = _spells(proof.since_waiver)
    # Before any sweep had seen it pass, only an expected failure shows that it ran under a waiver.
    spells = [[outcome for outcome in first if outcome.status is Status.XFAILED], *later]
    return list(filter(None, map(_setback_in, spells)))


def is_ci_silent(proof: ProofState, now: float) -> bool:
    """Whether no report has shown the test since a sweep last ran it, or for days."""
    if not proof.history:
        return True
    last = proof.history[-1]
    return last.run.mode is not RunMode.SUITE or now - last.time > _LONGEST_SILENCE


def _passes_owed(history: Sequence[Outcome], whole_proof: int) -> int:
    """How many passes in a sweep are still to make up for the latest hang or crash."""
    since = list(takewhile(lambda outcome: outcome.status not in MISHAPS, reversed(history)))
    if len(since) == len(history):
        return 0
    return max(min(_PASSES_AFTER_A_MISHAP, whole_proof) - sum(map(_is_own_pass, since)), 0)


def _is_own_pass(outcome: Outcome) -> bool:
    return outcome.is_pass and outcome.run.mode is RunMode.APART


def _spells(history: Sequence[Outcome]) -> list[list[Outcome]]:
    """The outcomes between one pass in a sweep and the next."""
    spells: list[list[Outcome]] = [[]]
    for outcome in history:
        if _is_own_pass(outcome):
            spells.append([])
        else:
            spells[-1].append(outcome)
    return spells


def _setback_in(spell: Sequence[Outcome]) -> Outcome | None:
    in_ci = [outcome for outcome in spell if outcome.run.mode is RunMode.SUITE]
    for end in range(len(in_ci), 0, -1):
        outcome = in_ci[end - 1]
        if outcome.status in MISHAPS or (not outcome.is_pass and _repeated_failure(in_ci[:end])):
            return outcome
    return None


def _repeated_failure(outcomes: Sequence[Outcome]) -> Outcome | None:
    """The last failure, if the test keeps failing and does not seem to have been mended since."""
    failures = [outcome for outcome in outcomes[-_RECENT_RUNS:] if not outcome.is_pass]
    seems_mended = all(outcome.is_pass for outcome in outcomes[-_RECENT_RUNS // 2 :])
    return failures[-1] if len(failures) >= rule.REPRODUCED and not seems_mended else None
