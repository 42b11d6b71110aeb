"""Every list format."""

from collections.abc import Sequence
from pathlib import Path

from unwaive.lists.formats.base import ListFormat
from unwaive.lists.formats.plain import PlainFormat
from unwaive.lists.formats.waives import WaivesFormat

# In the order in which they are tried. The plain format takes any list, so it comes last.
FORMATS: dict[str, ListFormat] = {
    WaivesFormat.name: WaivesFormat(),
    PlainFormat.name: PlainFormat(),
}


def recognise(path: Path, lines: Sequence[str]) -> ListFormat:
    """The format of a list for which the settings name none."""
    return next(candidate for candidate in FORMATS.values() if candidate.recognises(path, lines))
