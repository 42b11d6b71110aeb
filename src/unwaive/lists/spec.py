"""What the settings say about one list."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from unwaive.lists.waiver import Marker


class ListSpec(NamedTuple):
    """A list's place, and what gives its entries their meaning."""

    path: Path
    format: str | None = None  # of a list of lines; YAML is told by its content
    marker: Marker | None = None  # for the entries that have none
    plain_marker: Marker = Marker.SKIP  # where neither `marker` nor the format says
    platform: str | None = None  # the scope of every entry
    package: str | None = None  # whose version a condition such as `>=1.2` is about
    has_siblings: bool = False
    # The ids that a dotted one may mean, if it does not mean what it seems to.
    resolve_dotted: Callable[[str], list[str]] = lambda _name: []

    @property
    def default_marker(self) -> Marker:
        return self.marker or self.plain_marker
