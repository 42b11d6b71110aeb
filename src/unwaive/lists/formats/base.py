"""What a list format must say and do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from unwaive.lists import grammar
from unwaive.lists.grammar import Problem
from unwaive.lists.waiver import Marker, Name, Waiver

if TYPE_CHECKING:
    from unwaive.lists.document import ListFile


class ListFormat(ABC):
    """A format with one entry on each line, and `#` for comments.

    Other code asks what a format can hold, and never which one it is.
    """

    name: str  # as the setting `format` spells it
    holds_scopes: bool
    holds_markers: bool  # if not, the setting `plain_marker` stands for every entry
    holds_reasons: bool  # if not, an entry's reason is a comment, usually above its block

    @abstractmethod
    def recognises(self, path: Path, lines: Sequence[str]) -> bool:
        """Whether a list for which the settings name no format has this one."""

    def parse_line(self, text: str, number: int) -> tuple[Waiver, Problem | None]:
        """The entry on a line, and any problem that it survives. Raises BadLine."""
        return grammar.parse_line(text, number)

    @abstractmethod
    def problem_with(self, entry: Waiver) -> Problem | None:
        """What is wrong with an entry that could be parsed."""

    def fill_in(self, entries: list[Waiver], lines: Sequence[str], marker: Marker) -> list[Waiver]:
        """The entries, with what their own lines do not say. `marker` is the default one."""
        if self.holds_markers:
            return entries
        return [entry._replace(marker=marker) for entry in entries]

    def spell_name(self, name: Name) -> str:
        """The part of a line from `Waiver.start` to `Waiver.end`."""
        return str(name)

    @abstractmethod
    def spell(self, entry: Waiver) -> str:
        """An entry's line in its clean form, without a comment."""

    def insert(self, document: "ListFile", entries: Sequence[Waiver]) -> list[str]:
        """The document's lines with these new entries, each in its place."""
        places = [(document.place_for(text), text) for text in map(self.spell, entries)]
        lines = list(document.lines)
        for index, text in sorted(places, reverse=True):
            lines.insert(index, text)
        return lines
