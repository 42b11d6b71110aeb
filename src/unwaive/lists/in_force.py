"""All the waivers of a project: the lines of its list, and the marks in its code."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from unwaive import ids
from unwaive.lists.document import ListFile
from unwaive.lists.lines import trimmed
from unwaive.lists.match import Matcher, Rules
from unwaive.lists.waiver import Waiver


class Waivers:
    """What is waived. `inventory.load.load_waivers` makes it.

    The marks are sought when they are first needed, as that reads every test file.
    """

    def __init__(
        self, list_file: ListFile, rules: Rules, find_marks: Callable[[], Sequence[Waiver]] = tuple
    ) -> None:
        self.list_file = list_file
        self._rules = rules
        self._find_marks = find_marks

    @cached_property
    def marks(self) -> Sequence[Waiver]:
        return self._find_marks()

    @cached_property
    def all(self) -> list[Waiver]:
        """The lines that switch something off, and then the marks."""
        return [*self.list_file.waivers, *self.marks]

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher([*self.list_file.entries, *self.marks], self._rules)

    @cached_property
    def list_matcher(self) -> Matcher:
        """Matches what the plugin applies, for deciding which tests to run.

        A mark is left to pytest, as only a real run shows whether it holds.
        """
        return Matcher(self.list_file.entries, self._rules)

    def list_matcher_after(self, replacements: Mapping[Waiver, Sequence[Waiver]]) -> Matcher:
        """`list_matcher`, if some lines gave way to others."""
        entries: list[Waiver] = []
        for entry in self.list_file.entries:
            entries += replacements.get(entry, [entry])
        return Matcher(entries, self._rules)

    def overlapping(self, test: str) -> list[Waiver]:
        """The waivers that cover the test, and those that it contains."""
        canonical = self._rules.canonical
        covering = set(self.matcher.covering(test))
        return [
            waiver
            for waiver in self.all
            if waiver in covering or ids.contains(canonical(test), canonical(waiver.test))
        ]

    def path_of(self, waiver: Waiver) -> Path:
        return waiver.mark.path if waiver.mark else self.list_file.path

    def text_of(self, waiver: Waiver) -> str:
        return trimmed(waiver.mark.source) if waiver.mark else self.list_file.text_of(waiver)

    def with_list(self, list_file: ListFile) -> "Waivers":
        """The same marks, beside another version of the list."""
        return Waivers(list_file, self._rules, lambda: self.marks)
