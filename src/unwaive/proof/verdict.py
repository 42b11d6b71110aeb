"""The verdict on a waiver, from the state of each of its tests on each of its platforms."""

from collections.abc import Iterable, Mapping
from enum import StrEnum

from unwaive.proof.state import ProofState, State

# By platform, then by test.
ProofStates = Mapping[str, Mapping[str, ProofState]]
_RANKS = {state: rank for rank, state in enumerate(State)}


class Verdict(StrEnum):
    """What a sweep says of a waiver. The values are public."""

    FIXED = "fixed"
    NARROW = "narrow"
    UNPROVEN = "unproven"
    FLAKY = "flaky"
    FAILING = "failing"
    MISSING = "missing"
    NOT_RUN = "not-run"

    @property
    def frees_tests(self) -> bool:
        return self in (Verdict.FIXED, Verdict.NARROW)

    @property
    def has_failures(self) -> bool:
        return self in (Verdict.FAILING, Verdict.FLAKY)


def worst(proofs: Iterable[ProofState]) -> State:
    states = {proof.state for proof in proofs}
    return min(states, key=_RANKS.__getitem__, default=State.NOT_RUN)


def verdict_of(by_platform: ProofStates) -> Verdict:
    proofs = [proof for cases in by_platform.values() for proof in cases.values()]
    if any(proof.state is State.PROVEN for proof in proofs):
        is_whole = all(by_platform.values()) and all(proof.is_cleared for proof in proofs)
        return Verdict.FIXED if is_whole else Verdict.NARROW
    state = worst(proofs)
    exists_somewhere = any(proof.last for proof in proofs)
    if state is State.EXEMPT or (state is State.MISSING and exists_somewhere):
        return Verdict.NOT_RUN
    return Verdict(state)
