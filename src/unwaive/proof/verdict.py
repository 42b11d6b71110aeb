"""The verdict on a waiver, from the standing of each of its tests on each of its platforms."""

from collections.abc import Iterable, Mapping
from enum import StrEnum

from unwaive.proof.state import Standing, State

# By platform, then by test.
Standings = Mapping[str, Mapping[str, Standing]]


class Verdict(StrEnum):
    FIXED = "fixed"
    NARROW = "narrow"
    UNPROVEN = "unproven"
    FLAKY = "flaky"
    FAILING = "failing"
    MISSING = "missing"
    NOT_RUN = "not-run"


def worst(standings: Iterable[Standing]) -> State:
    states = {standing.state for standing in standings}
    return next((state for state in State if state in states), State.NOT_RUN)


def verdict_of(standings: Standings) -> Verdict:
    everything = [standing for cases in standings.values() for standing in cases.values()]
    if any(standing.state is State.PROVEN for standing in everything):
        is_whole = all(standings.values()) and all(standing.is_cleared for standing in everything)
        return Verdict.FIXED if is_whole else Verdict.NARROW
    state = worst(everything)
    if state is State.EXEMPT or (state is State.MISSING and any(standing.last for standing in everything)):
        return Verdict.NOT_RUN
    return Verdict(state)
