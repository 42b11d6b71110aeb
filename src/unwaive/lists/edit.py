"""Changes to a list that touch only the lines they must."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

from unwaive.lists.document import ListFile, is_comment
from unwaive.lists.grammar import trimmed
from unwaive.lists.waiver import Waiver, scoped
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import join_truncated

Name = tuple[str, str | None]


def add(
    document: ListFile, test: str, scope: str | None, marker: str | None, reason: str | None
) -> ListFile:
    return add_all(document, [(test, scope)], marker, reason)


def add_all(
    document: ListFile, names: Sequence[Name], marker: str | None, reason: str | None
) -> ListFile:
    edited = document
    if document.dialect == "plain":
        for test, scope in names:
            if scope or marker not in (None, document.plain_marker):
                what = "a platform" if scope else f"the marker {marker}"
                raise UnwaiveError(
                    f"{display_path(document.path)} is a plain list, which cannot hold {what}; leave it out"
                )
            edited = edited.with_lines(_add_plain(edited, test, reason))
    else:
        additions = defaultdict(list)
        for text in sorted(
            f"{scoped(*name)} {marker or 'SKIP'}" + f" ({reason})" * bool(reason) for name in names
        ):
            additions[_place(document, text)].append(text)
        lines = [
            each for index, line in enumerate(document.lines) for each in (*additions[index], line)
        ]
        edited = document.with_lines(lines + additions[len(document.lines)])
    read_back = {
        (waiver.test, waiver.scope)
        for waiver in edited.waivers
        if not reason or waiver.reason == reason
    }
    for name in names:
        if name not in read_back or len(edited.waivers) != len(document.waivers) + len(names):
            raise UnwaiveError(
                f"{scoped(*name)!r} would not read back as written; give one test id and a reason of one line"
            )
    return edited


def _place(document: ListFile, text: str) -> int:
    """The index at which a new line keeps a sorted file sorted; otherwise the end."""
    return (
        _sorted_place(document, text)
        if document.entries and document.is_sorted
        else len(document.lines)
    )


def _sorted_place(document: ListFile, text: str) -> int:
    entries = document.entries
    if position := bisect_right(entries, trimmed(text), key=document.text_of):
        return entries[position - 1].line
    above = document.comment_above(entries[0])
    is_header = above.start == 0 and document.dialect == "waives"
    return above.stop if is_header else above.start


def _add_plain(document: ListFile, test: str, reason: str | None) -> list[str]:
    """The programs that read plain lists rarely allow a comment after an id, so one goes there only by precedent."""
    lines, entries = document.lines, document.entries
    if reason and any(entry.comment and not entry.is_pinned for entry in entries):
        index = _place(document, test)
        return [*lines[:index], f"{test}  # {reason}", *lines[index:]]
    kin = [entry for entry in entries if reason and entry.reason == reason]
    index = kin[-1].line if kin and not document.is_sorted else _place(document, test)
    before = next((entry for entry in entries if entry.line == index), None)
    after = next((entry for entry in entries if entry.line == index + 1), None)
    if any(entry and entry.reason == reason for entry in (before, after)):
        return [*lines[:index], test, *lines[index:]]
    block = [f"# {reason}", test] if reason else [test]
    if index and trimmed(lines[index - 1]):
        block.insert(0, "")
    if index < len(lines) and trimmed(lines[index]):
        block.append("")
    if after and after.reason and not after.comment:
        block.append(f"# {after.reason}")
    return [*lines[:index], *block, *lines[index:]]


def rewrite(document: ListFile, changes: Mapping[Waiver, Sequence[Name]]) -> ListFile:
    """Replace each waiver by lines for the given tests and scopes, with its marker and reason. None removes it."""
    present = {
        (entry.test, entry.scope, entry.marker)
        for entry in document.entries
        if entry not in changes
    }
    keep_sorted = document.is_sorted and document.dialect == "waives"
    additions: dict[int, list[str]] = defaultdict(list)
    for waiver, names in changes.items():
        line = document.lines[waiver.line - 1].rstrip("\r\n")
        for test, scope in names:
            if (test, scope, waiver.marker) not in present:
                present.add((test, scope, waiver.marker))
                text = line[: waiver.start] + scoped(test, scope) + line[waiver.end :]
                additions[_sorted_place(document, text) if keep_sorted else waiver.line - 1].append(
                    text
                )

    gone = {waiver.line - 1 for waiver in changes}
    lines: list[str] = []
    for index, line in enumerate(document.lines):
        lines += sorted(additions[index], key=trimmed)
        if index in gone:
            continue
        # Two comments that came to touch would read as one reason.
        if (
            document.dialect == "plain"
            and index - 1 in gone
            and lines
            and is_comment(lines[-1])
            and is_comment(line)
        ):
            lines.append("")
        lines.append(line)
    return document.with_lines(lines + sorted(additions[len(document.lines)], key=trimmed))


def orphan_notes(before: ListFile, after: ListFile) -> list[str]:
    """Comments are never deleted, as one may be about more than its entries. This points out those left with none."""

    def attached(document: ListFile) -> list[str]:
        blocks = filter(None, map(document.comment_above, document.entries))
        return [trimmed(document.lines[block.start]) for block in blocks]

    kept = set(attached(after))
    orphans = set(attached(before)) - kept
    numbers = [
        str(number) for number, line in enumerate(after.lines, 1) if trimmed(line) in orphans
    ]
    place = f"{display_path(after.path)}, line {join_truncated(numbers, 12)}"
    return (
        [f"{place}: no entry is left under this comment; delete it if it was only their reason"]
        if numbers
        else []
    )
