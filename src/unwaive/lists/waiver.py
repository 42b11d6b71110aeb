"""One entry of a list."""

import re
from typing import Literal, NamedTuple

Dialect = Literal["waives", "plain"]

_LINK = re.compile(r"""https?://(?:[^\s<>"'(),;]|\([^\s()]*\)|[,;](?!\s|https?://|$))+""", re.IGNORECASE)
_KEEP = re.compile(r"(?:^|#)\s*keep\s*(?:$|[:#(,-])", re.IGNORECASE)


def links_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(link.rstrip(".:!?]") for link in _LINK.findall(text)))


def is_keep(comment: str) -> bool:
    return _KEEP.search(comment) is not None


def scoped(test: str, scope: str | None) -> str:
    return f"full:{scope}/{test}" if scope else test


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
    def kept(self) -> bool:
        return is_keep(self.comment)
