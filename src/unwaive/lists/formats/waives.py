"""TensorRT-LLM's `waives.txt`: `[full:SCOPE/]TEST MARKER [(REASON)]`."""

import re
from collections.abc import Sequence
from pathlib import Path

from unwaive.lists.formats.by_line import LineFormat
from unwaive.lists.grammar import Problem, entries_on
from unwaive.lists.waiver import Marker, Waiver

_MARKER_WORD = re.compile("|".join(Marker), re.IGNORECASE)


class WaivesFormat(LineFormat):
    """Each line says where it holds, what it does and why."""

    name = "waives"
    holds_scopes = True
    holds_markers = True
    holds_reasons = True

    def recognises(self, path: Path, lines: Sequence[str]) -> bool:
        """One marker is enough. A list with no entries goes by its name."""
        if not any(entries_on(lines)):
            return "waive" in path.name or not lines
        return any(entry.marker for entry in entries_on(filter(_MARKER_WORD.search, lines)))

    def problem_with(self, entry: Waiver) -> Problem | None:
        if entry.applies:
            return None
        what = "no marker, so nothing is switched off"
        if entry.marker:
            what = f"{entry.marker} switches nothing off"
        return Problem(entry.end, f"{what}; write SKIP (reason) or XFAIL (reason) after the name")

    def spell(self, entry: Waiver) -> str:
        text = f"{entry.name} {entry.marker or Marker.SKIP}"
        return f"{text} ({entry.reason})" if entry.reason else text
