"""How a line says that its test is on probation: `TEST XFAIL (REASON) # probation (limit 30s)`.

To anything that does not know the comment, that is an ordinary XFAIL.
"""

import re

from unwaive.lists.lines import words_of
from unwaive.lists.waiver import Marker, Waiver

_NOTE = re.compile(
    r"(?:^|\s*#\s*)probation\s*"
    r"(?:\(\s*limit\s*(?P<seconds>\d{1,9})\s*s\s*\)\s*)?"
    r"(?:$|(?=[#(])|[:,-])",
    re.IGNORECASE,
)


def is_on_probation(waiver: Waiver) -> bool:
    is_xfail_line = waiver.marker is Marker.XFAIL and not waiver.mark
    return is_xfail_line and _NOTE.search(waiver.comment) is not None


def time_limit_of(waiver: Waiver) -> int | None:
    """The seconds that CI allows each test of a line on probation, if the line says."""
    note = _NOTE.search(waiver.comment) if is_on_probation(waiver) else None
    return int(note["seconds"]) if note and note["seconds"] else None


def on_probation(waiver: Waiver, seconds: int | None) -> Waiver:
    note = f"probation (limit {seconds}s)" if seconds else "probation"
    comment = " # ".join(filter(None, [note, off_probation(waiver).comment]))
    return waiver._replace(marker=Marker.XFAIL, comment=comment)


def off_probation(waiver: Waiver) -> Waiver:
    """The line as a SKIP, with whatever else its comment said."""
    comment = words_of(_NOTE.sub(" ", waiver.comment).rstrip(" #"))
    return waiver._replace(marker=Marker.SKIP, comment=comment)


def marker_of(waiver: Waiver) -> str:
    """The marker, as it is shown to people."""
    return f"{waiver.marker} on probation" if is_on_probation(waiver) else str(waiver.marker)
