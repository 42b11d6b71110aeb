"""One entry of a list."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

Dialect = Literal["waives", "plain"]

MARK_AT = "::@"
_LINK = re.compile(
    r"""https?://(?:[^\s<>"'(),;]|\([^\s()]*\)|[,;](?!\s|https?://|$))+""", re.IGNORECASE
)
_KEEP = re.compile(r"(?:^|#)\s*keep\s*(?:$|[:#(,-])", re.IGNORECASE)


def links_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(link.rstrip(".:!?]") for link in _LINK.findall(text)))


def is_keep(comment: str) -> bool:
    return _KEEP.search(comment) is not None


def scoped(test: str, scope: str | None) -> str:
    return f"full:{scope}/{test}" if scope else test


class SourceMark(NamedTuple):
    """Where a waiver stands in the source, and what a list could not say of it."""

    path: Path
    file: str  # as ids spell it
    span: tuple[int, int, int, int]  # first line and column, last line and column, as `ast` counts
    source: str  # the first line's text
    place: Literal["decorator", "pytestmark", "param", "loose-param", "variable"]
    enclosing_id: str  # a real name that takes in all of its tests in that file
    condition: str = ""
    extras: tuple[str, ...] = ()  # such as `strict`


class Waiver(NamedTuple):
    line: int
    test: str
    scope: str | None
    marker: str | None
    reason: str | None = None
    comment: str = ""
    # Where the scope and name stand in the line, so that an edit can keep all around them.
    start: int = 0
    end: int = 0
    mark: SourceMark | None = None

    @property
    def lookup_key(self) -> str:
        """What its tests are found by. A mark's are those that pytest gives it to, whatever their names."""
        return (
            f"{self.mark.file}{MARK_AT}{self.line}:{self.mark.span[1]}" if self.mark else self.test
        )

    @property
    def enclosing_id(self) -> str:
        return self.mark.enclosing_id if self.mark else self.test

    @property
    def applies(self) -> bool:
        """False for a line that names a test but switches nothing off."""
        return self.marker in ("SKIP", "XFAIL")

    @property
    def name(self) -> str:
        return scoped(self.test, self.scope)

    @property
    def bugs(self) -> tuple[str, ...]:
        return links_in(f"{self.reason or ''} {self.comment}")

    @property
    def is_pinned(self) -> bool:
        return is_keep(self.comment)
