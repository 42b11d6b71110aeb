"""Changes to a list that touch only the lines they must."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from unwaive.lists.document import ListFile
from unwaive.lists.formats.base import Changes
from unwaive.lists.lines import trimmed
from unwaive.lists.waiver import Marker, Name, Waiver
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import join_truncated


class ListEdit(NamedTuple):
    """A list before and after an edit."""

    old: ListFile
    new: ListFile


def add(
    document: ListFile, names: Sequence[Name], marker: Marker | None, reason: str | None
) -> ListFile:
    """The list with a new entry for each name. It is read back, and must say what was meant."""
    for name in names:
        _require_room(document, name, marker)
    entries = [document.as_written(Waiver(0, *name, marker, reason)) for name in names]
    edited = document.with_lines(document.format.insert(document, entries))
    read_back = {
        Name(waiver.test, waiver.scope)
        for waiver in edited.waivers
        if not reason or waiver.reason == reason
    }
    has_no_others = len(edited.waivers) == len(document.waivers) + len(names)
    for name in names:
        if name not in read_back or not has_no_others:
            raise UnwaiveError(
                f"{str(name)!r} would not read back as written; "
                "give one test id and a reason of one line"
            )
    return edited


def _require_room(document: ListFile, name: Name, marker: Marker | None) -> None:
    if not document.can_scope(name.scope):
        what = f"the platform {name.scope}" if name.scope else "a line for every platform"
    elif not document.can_mark(marker):
        what = f"the marker {marker}"
    else:
        return
    for_whom = f" for {document.spec.platform}" if document.spec.platform else ""
    raise UnwaiveError(
        f"{display_path(document.path)} is a {document.format.name} list{for_whom}, "
        f"which cannot hold {what}; leave it out, or name another list with --waivers"
    )


def rewrite(document: ListFile, changes: Changes) -> ListFile:
    """Replaces each waiver by its successors, which have its reason. With none it is removed."""
    return document.with_lines(document.format.rewrite(document, changes))


def rewrite_all(documents: Iterable[ListFile], changes: Changes) -> list[ListEdit]:
    """`rewrite` for each list that holds some of the waivers."""
    edits = []
    for document in documents:
        if own := {old: new for old, new in changes.items() if old.path == document.path}:
            edits.append(ListEdit(document, rewrite(document, own)))
    return edits


def reads_back(document: ListFile, waiver: Waiver, successors: Sequence[Waiver]) -> bool:
    """Whether these entries, in the waiver's place, would be read as they are meant."""
    return document.format.reads_back(document, waiver, successors)


def orphan_notes(edits: Iterable[ListEdit]) -> list[str]:
    """Points out the comments that edits left with no entry.

    They are never deleted, as one may be about more than its entries.
    """
    return [note for before, after in edits for note in _orphan_notes(before, after)]


def _orphan_notes(before: ListFile, after: ListFile) -> list[str]:
    orphans = _comments_with_entries(before) - _comments_with_entries(after)
    numbers = [
        str(number) for number, line in enumerate(after.lines, 1) if trimmed(line) in orphans
    ]
    if not numbers:
        return []
    place = f"{display_path(after.path)}, line {join_truncated(numbers, 12)}"
    return [f"{place}: no entry is left under this comment; delete it if it was only their reason"]


def _comments_with_entries(document: ListFile) -> set[str]:
    """The first line of each comment that stands directly above an entry."""
    comments = filter(None, map(document.comment_above, document.entries))
    return {trimmed(document.lines[comment.start]) for comment in comments}
