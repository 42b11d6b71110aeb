"""What is left of a waiver once its proven tests and platforms are taken out."""

import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from unwaive import ids
from unwaive.lists import edit
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Name, Waiver
from unwaive.project.project import Project
from unwaive.proof.verdict import ProofStates

# By test: whether it must stay switched off.
_Stays = dict[str, bool]


@dataclass(frozen=True)
class Narrowing:
    """Finds the lines that take the place of one waiver."""

    project: Project
    waivers: Waivers
    waiver: Waiver

    def remainder(self, proofs: ProofStates, *, may_scope: bool) -> list[Name]:
        """The fewest lines that keep everything unproven switched off."""
        scope = self.waiver.scope
        stays = {
            platform: {test: not proof.is_cleared for test, proof in cases.items()}
            for platform, cases in proofs.items()
        }
        if not may_scope:
            return [Name(name, scope) for name in self._cover(_anywhere(stays.values()))]
        covers = {platform: self._cover(cases) for platform, cases in stays.items()}
        everywhere = set.intersection(*map(set, covers.values()))
        lines = [
            Name(name, scope if name in everywhere else platform)
            for platform, names in covers.items()
            for name in names
        ]
        return list(dict.fromkeys(lines))

    def _cover(self, stays: _Stays) -> list[str]:
        """For each test that stays, the widest name within the waiver that takes in no other."""
        rules = self.project.tests.rules
        own = rules.canonical(self.waiver.test)
        stays = self._with_whole_functions(stays)
        if all(stays.values()) or stays.get(own):
            return [self.waiver.test]
        freed = [test for test in stays if not stays[test]]
        too_wide = {name for test in freed for name in ids.enclosing(test)}
        names = []
        for test in filter(stays.get, stays):
            if self._has_an_exception(test):
                continue
            wider = rules.covering_names(test)
            fitting = [name for name in wider if name not in too_wide and ids.contains(own, name)]
            names.append(fitting[-1] if fitting else test)
        return list(dict.fromkeys(names))

    def _with_whole_functions(self, stays: _Stays) -> _Stays:
        """Where a case that stays cannot be named, the other cases of its function stay too."""
        nameless = [test for test in stays if stays[test] and not self._can_name(test)]
        functions = {ids.split(test).function for test in nameless}
        return {test: stays[test] or ids.split(test).function in functions for test in stays}

    def _can_name(self, test: str) -> bool:
        """Whether a line could name this case here, tomorrow, and on another machine."""
        case = ids.split(test).case
        if case is None:  # If it has cases too, it stands for those whose ids change.
            return False
        if any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", case) for word in self._local_words()):
            return False
        name = Name(test, self.waiver.scope)
        return edit.reads_back(self.waivers.list_file, self.waiver, [name])

    def _local_words(self) -> list[str]:
        today = date.today()
        return [str(self.project.root), socket.gethostname(), str(today), f"{today:%Y%m%d}"]

    def _has_an_exception(self, test: str) -> bool:
        """Whether a narrower line has another marker for it, which a new line could override."""
        waiver = self.waiver
        deciding = self.waivers.list_matcher.deciding(test, lambda scope: scope == waiver.scope)
        return deciding is not None and deciding.marker != waiver.marker


def _anywhere(platforms: Iterable[_Stays]) -> _Stays:
    """A test stays if it stays on any platform."""
    merged: _Stays = {}
    for cases in platforms:
        for test, stays in cases.items():
            merged[test] = merged.get(test, False) or stays
    return merged
