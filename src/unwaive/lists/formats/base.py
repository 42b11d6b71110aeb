"""What a list format must say and do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from unwaive.lists.grammar import Problem
from unwaive.lists.spec import ListSpec
from unwaive.lists.waiver import Waiver

if TYPE_CHECKING:
    from unwaive.lists.document import ListFile

# Each entry that is to change, and those that take its place.
Changes = Mapping[Waiver, Sequence[Waiver]]


class LineProblem(NamedTuple):
    """A problem, and the number of its line."""

    line: int
    problem: Problem


class Reading(NamedTuple):
    """What a list's text says."""

    entries: list[Waiver]
    problems: list[LineProblem]


class ListFormat(ABC):
    """Other code asks what a format can hold, and never which one it is."""

    name: str
    holds_scopes: bool
    holds_markers: bool  # if not, the settings give the marker
    holds_reasons: bool  # if not, an entry's reason is on another line, above its block
    is_by_line: bool  # whether each line means the same wherever it stands, so that it may move

    @abstractmethod
    def read(self, lines: Sequence[str], spec: ListSpec) -> Reading:
        """The entries. A bad one becomes a problem, and costs no other."""

    @abstractmethod
    def parse_line(self, text: str, number: int) -> tuple[Waiver, Problem | None]:
        """What one line says by itself, and any problem that it survives. Raises BadLine."""

    @abstractmethod
    def spell(self, entry: Waiver) -> str:
        """An entry in its clean form, without a comment."""

    @abstractmethod
    def insert(self, document: "ListFile", entries: Sequence[Waiver]) -> list[str]:
        """The document's lines with these new entries, each in its place."""

    @abstractmethod
    def rewrite(self, document: "ListFile", changes: Changes) -> list[str]:
        """The document's lines with each of these entries replaced, or else removed."""

    @abstractmethod
    def reads_back(
        self, document: "ListFile", waiver: Waiver, successors: Sequence[Waiver]
    ) -> bool:
        """Whether these entries, in the waiver's place, would be read as they are meant."""
