"""One waiver: a line of a list, or a mark in the code."""

import re
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

_MARK_AT = "::@"
_LINK = re.compile(
    r"""https?://(?:[^\s<>"'(),;]|\([^\s()]*\)|[,;](?!\s|https?://|$))+""", re.IGNORECASE
)
_KEEP = re.compile(r"(?:^|#)\s*keep\s*(?:$|[:#(,-])", re.IGNORECASE)


def links_in(text: str) -> tuple[str, ...]:
    """The web addresses in a text, each once, without the punctuation that follows them."""
    return tuple(dict.fromkeys(link.rstrip(".:!?]") for link in _LINK.findall(text)))


def is_keep(comment: str) -> bool:
    """Whether a comment pins its waiver, as `# keep` does."""
    return _KEEP.search(comment) is not None


class Marker(StrEnum):
    """What a waiver does to its tests."""

    SKIP = "SKIP"
    XFAIL = "XFAIL"
    UNSTABLE = "UNSTABLE"  # TensorRT-LLM's parser accepts it, and does nothing with it


_SWITCHING_OFF = (Marker.SKIP, Marker.XFAIL)


class Name(NamedTuple):
    """What a line is about: a test or a group of tests, and the scope in which that holds."""

    test: str
    scope: str | None = None

    def __str__(self) -> str:
        return f"full:{self.scope}/{self.test}" if self.scope else self.test


class MarkPlace(StrEnum):
    """How a mark is attached to its tests."""

    DECORATOR = "decorator"
    PYTESTMARK = "pytestmark"
    PARAM = "param"  # in a `pytest.param` within a test's own decorator
    LOOSE_PARAM = "loose-param"  # in a `pytest.param` that several tests may use
    VARIABLE = "variable"  # assigned to a name, which any test may use


class SourceSpan(NamedTuple):
    """Where an expression starts and ends, as `ast` counts."""

    first_line: int
    first_column: int
    last_line: int
    last_column: int


class SourceMark(NamedTuple):
    """Where a waiver stands in the source, and what a list could not say of it."""

    path: Path
    file: str  # as ids spell it
    span: SourceSpan
    source: str  # the first line's text
    place: MarkPlace
    enclosing_id: str  # a real name that takes in all of its tests in that file
    condition: str = ""
    extras: tuple[str, ...] = ()  # such as `strict=True`


class Waiver(NamedTuple):
    """An entry of a list; or, with `mark`, a mark in the code.

    A mark's `line` is in its own file, and its `test` may be a stand-in such as `f[*1*]`.
    """

    line: int
    test: str
    scope: str | None
    marker: Marker | None
    reason: str | None = None
    comment: str = ""
    # Where the scope and name stand in the line, so that an edit can keep all around them.
    start: int = 0
    end: int = 0
    mark: SourceMark | None = None

    @classmethod
    def skipping(cls, test: str, scope: str | None = None, line: int = 0) -> "Waiver":
        """A waiver that stands in no file, for asking the matcher what a name covers."""
        return cls(line, test, scope, Marker.SKIP)

    @property
    def lookup_key(self) -> str:
        """What its tests are found by. A mark's are those that pytest gives it to."""
        if not self.mark:
            return self.test
        return f"{self.mark.file}{_MARK_AT}{self.line}:{self.mark.span.first_column}"

    @property
    def enclosing_id(self) -> str:
        """A real id, or a wider name, that takes in its tests."""
        return self.mark.enclosing_id if self.mark else self.test

    @property
    def applies(self) -> bool:
        """False for a line that names a test but switches nothing off."""
        return self.marker in _SWITCHING_OFF

    @property
    def name(self) -> str:
        """The test with its scope, as a list spells them."""
        return str(Name(self.test, self.scope)) if self.scope else self.test

    @property
    def bugs(self) -> tuple[str, ...]:
        """The links in its reason and comment."""
        return links_in(f"{self.reason or ''} {self.comment}")

    @property
    def is_pinned(self) -> bool:
        return is_keep(self.comment)
