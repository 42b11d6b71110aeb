"""The tests behind a waiver on a platform, as far as the store and the source show them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from unwaive import ids
from unwaive.discovery.answer import Existence
from unwaive.evidence.history import ResultHistory
from unwaive.inventory.existence import look_up
from unwaive.lists.waiver import MarkPlace, Name, Waiver
from unwaive.project.project import Project


def name_in_reports(waiver: Waiver) -> str:
    """A real name for its tests. For a mark that has none, it is a wider one."""
    if not waiver.mark:
        return waiver.test
    is_exact = "[*" not in waiver.test and waiver.mark.place is not MarkPlace.LOOSE_PARAM
    return waiver.test if is_exact else waiver.enclosing_id


def as_line(waiver: Waiver) -> Waiver:
    """A mark that is gone can be found only by its tests' name."""
    if not waiver.mark:
        return waiver
    return waiver._replace(test=name_in_reports(waiver), mark=None, condition="")


@dataclass(frozen=True)
class KnownCases:
    """Reports show some of a name's cases. They cannot show that there are no others."""

    project: Project
    evidence: ResultHistory

    def of(self, waiver: Waiver, platform: str) -> list[str]:
        """What the platform collected; or else what others did and reports showed; or the name."""
        collected = self._collected(waiver.lookup_key, platform)
        if collected is not None:
            return collected
        own = self._own_name(waiver)
        elsewhere = [
            test
            for other in self._collecting_platforms
            for test in self._collected(waiver.lookup_key, other) or ()
        ]
        reported = self.evidence.tests_within(own, platform)
        if waiver.mark and elsewhere and own != waiver.test:
            reported = []  # The wider name would bring in tests that lack the mark.
        return list(dict.fromkeys([*elsewhere, *reported])) or [own]

    def are_all(self, waiver: Waiver, platform: str, cases: Collection[str]) -> bool:
        """Whether the waiver surely has no other tests there."""
        own = self._own_name(waiver)
        if own in cases or self._collected(waiver.lookup_key, platform) is not None:
            return True
        return self._has_no_other_case(own, self.of(waiver, platform))

    def _has_no_other_case(self, function: str, cases: Collection[str]) -> bool:
        """Asks the source, as `check` would of a pattern that matches any case but these."""
        parts = list(map(ids.split, cases))
        if any(part.function != function or part.case is None for part in parts):
            return False
        known = "|".join(re.escape(part.case or "") for part in parts)
        others = Name(f'{function}[r"(?s)(?!(?:{known})$).*"]@regexp')
        names = list(map(Name, cases))
        answers = look_up(self.project, [*names, others])
        # A reported case that the source does not show means that something else makes cases.
        are_explained = all(answers[name].existence is Existence.EXISTS for name in names)
        return are_explained and answers[others].existence is Existence.MISSING

    def _own_name(self, waiver: Waiver) -> str:
        return self.project.tests.rules.canonical(name_in_reports(waiver))

    @cached_property
    def _collecting_platforms(self) -> list[str]:
        return sorted({platform for _name, platform in self.evidence.expansions})

    def _collected(self, name: str, platform: str) -> list[str] | None:
        """What the platform collected for this name or a wider one; None if it never did."""
        expansions = self.evidence.expansions
        if not expansions:
            return None
        if (name, platform) in expansions:
            return expansions[name, platform]
        for wider in ids.enclosing(name):
            tests = expansions.get((wider, platform), ())
            if cases := [test for test in tests if ids.contains(name, test)]:
                return cases
        return None
