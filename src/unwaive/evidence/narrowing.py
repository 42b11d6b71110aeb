"""What is left of a waiver once its proven tests and platforms are taken out."""

from unwaive import ids
from unwaive.lists.match import Rules
from unwaive.lists.waiver import Name, Waiver
from unwaive.proof.verdict import ProofStates

# By test: whether it must stay switched off.
_Stays = dict[str, bool]


def remainder(waiver: Waiver, proofs: ProofStates, rules: Rules, *, may_scope: bool) -> list[Name]:
    """The fewest lines that keep everything unproven switched off."""
    stays = {
        platform: {test: not proof.is_cleared for test, proof in cases.items()}
        for platform, cases in proofs.items()
    }
    if not may_scope:
        return [Name(name, waiver.scope) for name in _cover(waiver, _anywhere(stays), rules)]
    covers = {platform: _cover(waiver, cases, rules) for platform, cases in stays.items()}
    everywhere = set.intersection(*map(set, covers.values()))
    lines = [
        Name(name, waiver.scope if name in everywhere else platform)
        for platform, names in covers.items()
        for name in names
    ]
    return list(dict.fromkeys(lines))


def _anywhere(by_platform: dict[str, _Stays]) -> _Stays:
    """A test stays if it stays on any platform."""
    merged: _Stays = {}
    for cases in by_platform.values():
        for test, stays in cases.items():
            merged[test] = merged.get(test, False) or stays
    return merged


def _cover(waiver: Waiver, stays: _Stays, rules: Rules) -> list[str]:
    """For each test that stays, the widest name within the waiver that takes in no other."""
    own = rules.canonical(waiver.test)
    if all(stays.values()) or stays.get(own):
        return [waiver.test]
    freed = [test for test in stays if not stays[test]]
    too_wide = {name for test in freed for name in ids.enclosing(test)}
    names = []
    for test in filter(stays.get, stays):
        wider = rules.covering_names(test)
        fitting = [name for name in wider if name not in too_wide and ids.contains(own, name)]
        names.append(fitting[-1] if fitting else test)
    return list(dict.fromkeys(names))
