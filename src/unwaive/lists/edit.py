"""Changes to a list that touch only the lines they must."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from unwaive.lists import tidy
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


def rewrite(document: ListFile, changes: Mapping[Waiver, Sequence[Waiver]]) -> ListFile:
    """Replaces each waiver by its successors, which have its reason. With none it is removed."""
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
    document: ListFile, changes: Mapping[Waiver, Sequence[Waiver]]
) -> defaultdict[int, list[str]]:
    """The new lines, by the index at which they go. None repeats a line that stays."""
    present = {_gist(entry) for entry in document.entries if entry not in changes}
    # Where a reason stands above its block, a line must not leave that block.
    keeps_order = document.is_sorted and document.format.holds_reasons
    new_lines: dict[tuple[str, Marker | None], tuple[Waiver, Waiver]] = {}
    for waiver, successors in changes.items():
        for successor in successors:
            if _gist(successor) not in present:
                source, first = new_lines.get(_gist(successor), (waiver, successor))
                new_lines[_gist(successor)] = source, _citing_too(first, successor)
    additions: defaultdict[int, list[str]] = defaultdict(list)
    for waiver, successor in new_lines.values():
        text = _line_for(document, waiver, successor)
        additions[document.place_for(text) if keeps_order else waiver.line - 1].append(text)
    return additions


def _citing_too(line: Waiver, repeat: Waiver) -> Waiver:
    """One line stands for two, and keeps the bugs of both."""
    links = " ".join(link for link in repeat.bugs if link not in line.bugs)
    return line._replace(comment=" # ".join(filter(None, [line.comment, links]))) if links else line


def _gist(entry: Waiver) -> tuple[str, Marker | None]:
    return entry.name, entry.marker


def _line_for(document: ListFile, waiver: Waiver, successor: Waiver) -> str:
    """The waiver's line with another name. The rest is spelled anew only if it changes."""
    line = document.lines[waiver.line - 1].rstrip("\r\n")
    indent = line[: waiver.start]
    if (successor.marker, successor.comment) != (waiver.marker, waiver.comment):
        return indent + tidy.clean_text(document, successor)
    name = document.format.spell_name(Name(successor.test, successor.scope))
    return indent + name + line[waiver.end :]


def reads_back(document: ListFile, waiver: Waiver, successors: Sequence[Waiver]) -> bool:
    """Whether these lines, in the waiver's place, would be read as they are meant."""
    written = document.with_lines([_line_for(document, waiver, each) for each in successors])
    try:
        written.to_bytes()
    except UnwaiveError:  # The list's encoding lacks a letter.
        return False

    def meaning(entry: Waiver) -> Waiver:
        return Waiver(0, entry.test, entry.scope, entry.marker, comment=entry.comment)

    return list(map(meaning, written.entries)) == list(map(meaning, successors))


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
