"""Finds the names in the test lists that run a given test."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from unwaive import ids
from unwaive.lists.match import Matcher, PytestQuery, Rules
from unwaive.lists.waiver import Waiver
from unwaive.matrix import filters
from unwaive.matrix.testlists import EVERYTHING


class Overlap(NamedTuple):
    """What a name in a list has in common with a name that was asked about."""

    listed: str  # as the list spells it
    subject: str  # the narrower of the two
    is_sure: bool  # False where a -k or -m filter may leave it out


class EntryIndex:
    """The listed names, filed by path, so that a question looks at only a few of them."""

    def __init__(
        self,
        names: Iterable[str],
        rules: Rules,
        query_for: Callable[[str], PytestQuery],
        sources: filters.Sources,
    ) -> None:
        self._rules = rules
        self._query_for = query_for
        self._sources = sources
        self._at: dict[str, list[str]] = defaultdict(list)
        self._at_or_below: dict[str, list[str]] = defaultdict(list)
        for name in names:
            for place in self._places(rules.canonical(name)):
                self._at[place].append(name)
                for wider in ids.enclosing(place):
                    self._at_or_below[wider].append(name)

    def overlaps(self, name: str) -> Iterator[Overlap]:
        """The listed names that run this test, or any test within it."""
        name = self._rules.canonical(name)
        for spelling in self._candidates(name):
            listed = self._rules.canonical(spelling)
            is_within = ids.contains(name, listed) or name in self._query_for(listed).paths
            if is_within and name == listed:
                yield Overlap(spelling, subject=listed, is_sure=True)
                continue
            runs = self._runs(listed, name)
            if runs is False:
                continue
            if is_within:
                yield Overlap(spelling, subject=listed, is_sure=True)
            else:
                yield Overlap(spelling, subject=name, is_sure=bool(runs))

    def _candidates(self, name: str) -> Iterable[str]:
        """The names that are filed within this one, and then those that enclose it."""
        places = self._places(name)
        candidates: list[str] = []
        for place in places:
            candidates += self._at_or_below.get(place, ())
        for place in places:
            _, *wider_names = ids.enclosing(place)
            for wider in (*wider_names, EVERYTHING):
                candidates += self._at.get(wider, ())
        return dict.fromkeys(candidates)

    def _places(self, name: str) -> Sequence[str]:
        """Where a name is filed: under itself, or for a command line or pattern, its paths."""
        if ids.has_arguments(name) or ids.regexp_of(name):
            return self._query_for(name).paths
        return (name,)

    def _runs(self, listed: str, name: str) -> filters.Answer:
        """Whether the listed name runs any of the other."""
        if listed == EVERYTHING:
            return True
        if ids.has_arguments(name):
            return False
        if self._pattern_covers(listed, name):
            return True
        arguments = self._query_for(listed).arguments
        if arguments is not None:
            return filters.selects(arguments, name, self._sources)
        if ids.contains(name, listed):
            return True
        return self._rules.may_be_group(listed) and ids.contains(listed, name)

    def _pattern_covers(self, listed: str, name: str) -> bool:
        """Whether one of the two is a regular expression that covers the other."""
        if ids.regexp_of(name):
            return self._covers(name, listed)
        return bool(ids.regexp_of(listed)) and self._covers(listed, name)

    def _covers(self, pattern: str, name: str) -> bool:
        matcher = Matcher([Waiver.skipping(pattern)], self._rules)
        return bool(matcher.covering(name))
