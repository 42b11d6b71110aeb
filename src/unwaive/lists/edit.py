"""Changes to a list that touch only the lines they must."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from unwaive.lists.document import ListFile
from unwaive.lists.lines import is_comment, trimmed
from unwaive.lists.waiver import Marker, Name, Waiver
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import join_truncated


def add(
    document: ListFile, names: Sequence[Name], marker: Marker | None, reason: str | None
) -> ListFile:
    """The list with a new entry for each name. It is read back, and must say what was meant."""
    for name in names:
        _require_room(document, name, marker)
    entries = [Waiver(0, name.test, name.scope, marker, reason) for name in names]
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
    if name.scope and not document.format.holds_scopes:
        what = "a platform"
    elif not document.can_mark(marker):
        what = f"the marker {marker}"
    else:
        return
    raise UnwaiveError(
        f"{display_path(document.path)} is a {document.format.name} list, "
        f"which cannot hold {what}; leave it out"
    )


def rewrite(document: ListFile, changes: Mapping[Waiver, Sequence[Name]]) -> ListFile:
    """Replaces each waiver by a line for each of its names, with the same marker and reason.

    A waiver with no names is removed.
    """
    additions = _replacement_lines(document, changes)
    removed = {waiver.line - 1 for waiver in changes}
    lines: list[str] = []
    for index, line in enumerate(document.lines):
        lines += sorted(additions[index], key=trimmed)
        if index in removed:
            continue
        joins_comments = (
            index - 1 in removed and lines and is_comment(lines[-1]) and is_comment(line)
        )
        if joins_comments and not document.format.holds_reasons:
            lines.append("")  # The two would read as one reason.
        lines.append(line)
    lines += sorted(additions[len(document.lines)], key=trimmed)
    return document.with_lines(lines)


def _replacement_lines(
    document: ListFile, changes: Mapping[Waiver, Sequence[Name]]
) -> defaultdict[int, list[str]]:
    """The new lines, by the index at which they go. None repeats a line that stays."""
    present = {
        (Name(entry.test, entry.scope), entry.marker)
        for entry in document.entries
        if entry not in changes
    }
    # Where a reason stands above its block, a line must not leave that block.
    keeps_order = document.is_sorted and document.format.holds_reasons
    additions: defaultdict[int, list[str]] = defaultdict(list)
    for waiver, names in changes.items():
        for name in names:
            if (name, waiver.marker) in present:
                continue
            present.add((name, waiver.marker))
            text = _renamed(document, waiver, name)
            index = document.place_for(text) if keeps_order else waiver.line - 1
            additions[index].append(text)
    return additions


def _renamed(document: ListFile, waiver: Waiver, name: Name) -> str:
    line = document.lines[waiver.line - 1].rstrip("\r\n")
    return line[: waiver.start] + document.format.spell_name(name) + line[waiver.end :]


def reads_back(document: ListFile, waiver: Waiver, names: Sequence[Name]) -> bool:
    """Whether lines with these names, in the waiver's place, would be read as they are meant."""
    written = document.with_lines([_renamed(document, waiver, name) for name in names])
    try:
        written.to_bytes()
    except UnwaiveError:  # The list's encoding lacks a letter.
        return False
    read = [(Name(entry.test, entry.scope), entry.marker) for entry in written.entries]
    return read == [(name, waiver.marker) for name in names]


def orphan_notes(before: ListFile, after: ListFile) -> list[str]:
    """Points out the comments that an edit left with no entry.

    They are never deleted, as one may be about more than its entries.
    """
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
