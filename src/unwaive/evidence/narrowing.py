"""What is left of a waiver once some tests or platforms are freed, or change their marker."""

import re
import socket
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from enum import IntEnum, auto
from functools import cached_property

from unwaive import ids
from unwaive.lists import edit
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Name, Waiver
from unwaive.project.project import Project


class Fate(IntEnum):
    """What a test is left with on one platform. A higher one keeps CI safer."""

    FREE = auto()
    XFAIL = auto()
    SKIP = auto()


# By test.
Fates = Mapping[str, Fate]


@dataclass(frozen=True)
class Narrowing:
    """Finds the lines that take the place of one waiver."""

    project: Project
    waivers: Waivers
    waiver: Waiver

    def remainder(self, by_platform: Mapping[str, Fates], *, may_scope: bool) -> dict[Name, Fate]:
        """The fewest lines that give each test its fate."""
        scope = self.waiver.scope
        if not may_scope:
            cover = self._cover(_safest(by_platform.values()))
            return {Name(name, scope): fate for name, fate in cover.items()}
        covers = {platform: self._cover(fates) for platform, fates in by_platform.items()}
        lines = {}
        for platform, cover in covers.items():
            for name, fate in cover.items():
                is_everywhere = all(other.get(name) is fate for other in covers.values())
                lines[Name(name, scope if is_everywhere else platform)] = fate
        return lines

    def _cover(self, fates: Fates) -> dict[str, Fate]:
        """For each test that stays, the widest name in the waiver whose tests share its fate."""
        rules = self.project.tests.rules
        own = rules.canonical(self.waiver.test)
        fates = self._with_whole_functions(fates)
        within = defaultdict(set)
        for test, fate in fates.items():
            for name in ids.enclosing(test):
                within[name].add(fate)
        safest = max(fates.values())
        if safest is not Fate.FREE and (len(set(fates.values())) == 1 or fates.get(own) is safest):
            return {self.waiver.test: safest}
        cover: dict[str, Fate] = {}
        for test, fate in fates.items():
            if fate is Fate.FREE or self._has_an_exception(test):
                continue
            wider = [name for name in rules.covering_names(test) if ids.contains(own, name)]
            fitting = [name for name in wider if within[name] <= {fate}]
            cover[fitting[-1] if fitting else test] = fate
        return cover

    def _with_whole_functions(self, fates: Fates) -> Fates:
        """Where a case that stays cannot be named, all of its function get the safest fate."""
        function_of = {test: ids.split(test).function for test in fates}
        safest = _safest({function_of[test]: fate} for test, fate in fates.items())
        staying = [test for test, fate in fates.items() if fate is not Fate.FREE]
        nameless = {function_of[test] for test in staying if not self._can_name(test)}
        return {
            test: safest[function] if function in nameless else fates[test]
            for test, function in function_of.items()
        }

    def _can_name(self, test: str) -> bool:
        """Whether a line could name this case here, tomorrow, and on another machine."""
        case = ids.split(test).case
        if case is None:  # If it has cases too, it stands for those whose ids change.
            return False
        if any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", case) for word in self._local_words):
            return False
        return edit.reads_back(
            self.waivers.list_of(self.waiver), self.waiver, [self.waiver._replace(test=test)]
        )

    @cached_property
    def _local_words(self) -> list[str]:
        today = date.today()
        return [str(self.project.root), socket.gethostname(), str(today), f"{today:%Y%m%d}"]

    def _has_an_exception(self, test: str) -> bool:
        """Whether a narrower line has another marker for it, which a new line could override."""
        waiver = self.waiver
        deciding = self.waivers.list_matcher.deciding(test, lambda scope: scope == waiver.scope)
        return deciding is not None and deciding.marker != waiver.marker


def _safest(several: Iterable[Fates]) -> Fates:
    merged: dict[str, Fate] = {}
    for fates in several:
        for test, fate in fates.items():
            merged[test] = max(merged.get(test, Fate.FREE), fate)
    return merged
