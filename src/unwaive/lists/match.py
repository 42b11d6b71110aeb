"""The one matcher: which lines cover a test, and which of them decides."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from unwaive import ids
from unwaive.lists.waiver import Waiver
from unwaive.util.patterns import Pattern


class Rules:
    """What a name covers. A preset overrides these."""

    # Whether a line with no marker cancels the earlier lines of that name, and the wider ones.
    bare_line_cancels = False

    def canonical(self, name: str) -> str:
        return name

    def may_be_group(self, name: str) -> bool:
        """Whether this name works when it is a folder, file, class or function rather than one whole id."""
        return True

    def covers_parts(self, name: str) -> bool:
        """Whether a waiver of this name reaches tests that an entry of another name runs."""
        return True

    def covering_names(self, test: str) -> Sequence[str]:
        """The names that cover the test, narrowest first."""
        return ids.enclosing(test)


class PytestQuery(NamedTuple):
    """What to ask pytest for, to get the tests that a name stands for."""

    paths: tuple[str, ...]
    # With arguments, the name stands for all that pytest selects; without, for what `rules` say that it covers.
    arguments: tuple[str, ...] | None
    rules: Rules


class Matcher:
    def __init__(self, entries: Iterable[Waiver], rules: Rules) -> None:
        self._rules = rules
        self._by_name: dict[str, list[Waiver]] = defaultdict(list)
        self._patterns: dict[str, list[tuple[Pattern, Waiver]]] = defaultdict(list)
        self._wider: dict[str, list[Waiver]] = {}
        for entry in entries:
            if not (entry.applies or rules.bare_line_cancels):
                continue
            if regexp := ids.regexp_of(entry.test):
                self._patterns[regexp[0]].insert(0, (Pattern(regexp[1]), entry))
            else:
                self._by_name[rules.canonical(entry.test)].insert(0, entry)

    def covering(self, test: str) -> list[Waiver]:
        """Every line that covers the test on some platform: narrowest first, then last in the file first."""
        test = self._rules.canonical(test)
        head, bracket, _ = test.partition("[")
        # All cases of a function share their wider lines, so those are looked up once.
        key = head + bracket if test[-1:] == "]" and "{" not in head else test
        wider = self._wider.get(key)
        if wider is None:
            names = self._rules.covering_names(test)[1:]
            wider = self._wider[key] = [
                entry for name in names for entry in self._by_name.get(name, ())
            ]
        if bracket and self._patterns:
            wider = self._by_pattern(test) + wider
        exact = self._by_name.get(test)
        return exact + wider if exact else wider

    def _by_pattern(self, test: str) -> list[Waiver]:
        if regexp := ids.regexp_of(test):
            return [entry for _, entry in self._patterns.get(regexp[0], ()) if entry.test == test]
        parts = ids.split(test)
        patterns = self._patterns.get(parts.function, ())
        return [
            entry
            for pattern, entry in patterns
            if parts.case is not None and pattern.match(parts.case)
        ]

    def deciding_each(
        self, tests: Sequence[str], in_scope: Callable[[str], bool | None]
    ) -> dict[int, Waiver]:
        """`deciding` for a whole suite, by position. Most tests are passed over without a call."""
        found = {}
        named, uncovered = self._by_name, "\0"
        for index, test in enumerate(tests):
            if test.startswith(uncovered):
                if test in named and (waiver := _first_in_scope(named[test], in_scope)):
                    found[index] = waiver
                continue
            if waiver := self.deciding(test, in_scope):
                found[index] = waiver
            function = test[: test.find("[") + 1]
            if (
                self._wider.get(function) == []
                and function[:-1] not in self._patterns
                and self._rules.canonical(test) is test
            ):
                uncovered = function
        return found

    def deciding(self, test: str, in_scope: Callable[[str], bool | None]) -> Waiver | None:
        """The line that switches the test off where `in_scope` holds, if one does."""
        return _first_in_scope(self.covering(test), in_scope)


def _first_in_scope(
    entries: Iterable[Waiver], in_scope: Callable[[str], bool | None]
) -> Waiver | None:
    for entry in entries:
        if entry.scope is None or in_scope(entry.scope):
            return entry if entry.applies else None
    return None
