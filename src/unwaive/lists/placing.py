"""Which of several lists a new entry belongs in."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from unwaive import ids
from unwaive.lists import edit
from unwaive.lists.document import ListFile
from unwaive.lists.edit import ListEdit
from unwaive.lists.waiver import Marker, Name
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import join_truncated


def can_hold(documents: Iterable[ListFile], scope: str | None, marker: Marker | None) -> bool:
    return any(each.can_scope(scope) and each.can_mark(marker) for each in documents)


def add(
    documents: Sequence[ListFile], names: Sequence[Name], marker: Marker | None, reason: str | None
) -> list[ListEdit]:
    """Adds each name to the list that suits it."""
    by_position = defaultdict(list)
    for name in names:
        by_position[_position_for(documents, name, marker)].append(name)
    return [
        ListEdit(documents[position], edit.add(documents[position], own, marker, reason))
        for position, own in by_position.items()
    ]


def _position_for(documents: Sequence[ListFile], name: Name, marker: Marker | None) -> int:
    """Of the lists that can hold it: its platform's own, then the one with the nearest test."""
    if len(documents) == 1:
        return 0  # It will say why it cannot.
    fitting = [
        index for index, each in enumerate(documents) if can_hold([each], name.scope, marker)
    ]
    if not fitting:
        raise UnwaiveError(_why_no_list(documents, name, marker))

    around = set(ids.enclosing(name.test))

    def suitability(position: int) -> tuple[bool, int]:
        document = documents[position]
        shared = (len(around.intersection(ids.enclosing(entry.test))) for entry in document.entries)
        return bool(document.spec.platform), max(shared, default=0)

    return max(fitting, key=suitability)


def _why_no_list(documents: Sequence[ListFile], name: Name, marker: Marker | None) -> str:
    if can_hold(documents, name.scope, None):
        return f"no list for {name} can hold the marker {marker}; leave it out, or add such a list"
    platforms = list(dict.fromkeys(filter(None, (each.spec.platform for each in documents))))
    choices = f"give --platform one of {join_truncated(platforms, 12)}" if platforms else ""
    return f"no list is for {name.scope or 'every platform'}; {choices or 'leave the platform out'}"
