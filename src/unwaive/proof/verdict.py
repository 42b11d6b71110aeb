"""The verdict on a waiver, from the standing of each of its tests on each of its platforms."""

from collections.abc import Iterable, Mapping
from enum import StrEnum

from unwaive.proof.state import ProofState, State

# By platform, then by test.
ProofStates = Mapping[str, Mapping[str, ProofState]]


class Verdict(StrEnum):
    FIXED = "fixed"
    NARROW = "narrow"
    UNPROVEN = "unproven"
    FLAKY = "flaky"
    FAILING = "failing"
    MISSING = "missing"
    NOT_RUN = "not-run"


def worst(proof_states: Iterable[ProofState]) -> State:
    states = {proof_state.state for proof_state in proof_states}
    return next((state for state in State if state in states), State.NOT_RUN)


def verdict_of(proof_states: ProofStates) -> Verdict:
    everything = [proof_state for cases in proof_states.values() for proof_state in cases.values()]
    if any(proof_state.state is State.PROVEN for proof_state in everything):
        is_whole = all(proof_states.values()) and all(
            proof_state.is_cleared for proof_state in everything
        )
        return Verdict.FIXED if is_whole else Verdict.NARROW
    state = worst(everything)
    if state is State.EXEMPT or (
        state is State.MISSING and any(proof_state.last for proof_state in everything)
    ):
        return Verdict.NOT_RUN
    return Verdict(state)
