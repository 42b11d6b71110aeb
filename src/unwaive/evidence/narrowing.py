"""What is left of a waiver once its proven tests and platforms are taken out."""

from collections.abc import Mapping

from unwaive import ids
from unwaive.lists.match import Rules
from unwaive.lists.waiver import Name, Waiver
from unwaive.proof.state import ProofState
from unwaive.proof.verdict import ProofStates


def remainder(
    waiver: Waiver, proof_states: ProofStates, rules: Rules, *, may_scope: bool
) -> list[Name]:
    """The fewest lines that keep everything unproven switched off."""
    if not may_scope:
        merged: dict[str, bool] = {}
        for cases in proof_states.values():
            for test, is_open in _open(cases).items():
                merged[test] = merged.get(test, False) or is_open
        return [Name(name, waiver.scope) for name in _cover(waiver, merged, rules)]
    covers = {
        platform: _cover(waiver, _open(cases), rules) for platform, cases in proof_states.items()
    }
    everywhere = set.intersection(*map(set, covers.values()))
    lines = [
        Name(name, waiver.scope if name in everywhere else platform)
        for platform in covers
        for name in covers[platform]
    ]
    return list(dict.fromkeys(lines))


def _open(cases: Mapping[str, ProofState]) -> dict[str, bool]:
    return {test: not proof_state.is_cleared for test, proof_state in cases.items()}


def _cover(waiver: Waiver, is_open: Mapping[str, bool], rules: Rules) -> list[str]:
    """For each open test, the widest name within the waiver that takes in no cleared test."""
    own = rules.canonical(waiver.test)
    if all(is_open.values()) or is_open.get(own):
        return [waiver.test]
    too_wide = {
        name for test, opened in is_open.items() if not opened for name in ids.enclosing(test)
    }
    names = []
    for test in filter(is_open.get, is_open):
        fitting = [
            name
            for name in rules.covering_names(test)
            if name not in too_wide and ids.contains(own, name)
        ]
        names.append(fitting[-1] if fitting else test)
    return list(dict.fromkeys(names))
