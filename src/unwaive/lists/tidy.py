"""Sorts and tidies a list without changing what it means."""

import re
from dataclasses import dataclass, field

from unwaive.lists.document import ListFile
from unwaive.lists.grammar import BadLine
from unwaive.lists.lines import is_comment, trimmed
from unwaive.lists.waiver import Waiver
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path

_NOTICE = re.compile(r"copyright|licen[cs]e|spdx", re.IGNORECASE)


@dataclass
class _Section:
    """Comments that stay where they are, and below them entries that are sorted, each with its own comment."""

    heading: list[int] = field(default_factory=list)
    units: list[list[int]] = field(default_factory=list)
    set_off: bool = False  # by a blank line above it


def clean_text(document: ListFile, entry: Waiver) -> str:
    line = document.lines[entry.line - 1]
    text = document.format.spell(entry)
    return text + (
        f"{'  ' if '  #' in line[entry.end :] else ' '}# {entry.comment}" if entry.comment else ""
    )


def respelled(document: ListFile) -> ListFile:
    """Every entry in its clean form. A line with a problem is left as it is."""
    troubled = {problem.line for problem in document.problems}
    lines = list(document.lines)
    for entry in document.entries:
        if entry.line not in troubled and _reads_back(document, entry):
            old = lines[entry.line - 1]
            lines[entry.line - 1] = clean_text(document, entry) + old[len(old.rstrip("\r\n")) :]
    return document.with_lines(lines)


def _reads_back(document: ListFile, entry: Waiver) -> bool:
    """An odd name may mean something else once the blanks around it change."""
    text = clean_text(document, entry)
    try:
        again, _ = document.format.parse_line(text, entry.line)
    except BadLine:
        return False
    is_same = not document.format.holds_markers or (again.marker, again.reason) == (
        entry.marker,
        entry.reason,
    )
    return is_same and again.name == entry.name and not is_comment(text) and text == trimmed(text)


def first_out_of_order(document: ListFile) -> int | None:
    """The number of the first line that sorts before the entry above it."""
    for section in _sections(document):
        for above, unit in zip(section.units, section.units[1:], strict=False):
            if trimmed(document.lines[unit[-1]]) < trimmed(document.lines[above[-1]]):
                return unit[-1] + 1
    return None


def in_order(document: ListFile) -> ListFile:
    if blocker := next((p for p in document.problems if p.severity == "error"), None):
        raise UnwaiveError(
            f"{display_path(document.path)}:{blocker.line}: {blocker.message} (the list cannot be sorted before)"
        )
    order: list[int | None] = []
    for section in _sections(document):
        order += [None] * bool(order and section.set_off) + list(section.heading)
        order += [
            i
            for unit in sorted(section.units, key=lambda u: trimmed(document.lines[u[-1]]))
            for i in unit
        ]
    _refuse_to_change_precedence(document, [index + 1 for index in order if index is not None])
    return document.with_lines(["" if index is None else document.lines[index] for index in order])


def _sections(document: ListFile) -> list[_Section]:
    """A comment heads a section if it is a block's reason, or stands apart; otherwise it belongs to the next line."""
    paragraphs: list[list[int]] = [[]]
    for index, line in enumerate(document.lines):
        if trimmed(line):
            paragraphs[-1].append(index)
        elif paragraphs[-1]:
            paragraphs.append([])
    has_blocks = (
        sum(not all(is_comment(document.lines[index]) for index in lines) for lines in paragraphs)
        > 1
    )
    sections: list[_Section] = []
    is_loose = False
    for paragraph in filter(None, paragraphs):
        comments: list[int] = []
        if not is_loose or is_comment(document.lines[paragraph[0]]):
            sections.append(_Section(set_off=True))
        for index in paragraph:
            if is_comment(document.lines[index]):
                comments.append(index)
                continue
            opens_paragraph = comments[:1] == paragraph[:1]
            is_notice = comments[:1] == [0] and any(
                _NOTICE.search(document.lines[i]) for i in comments
            )
            if comments and (
                not document.format.holds_reasons or (opens_paragraph and has_blocks) or is_notice
            ):
                sections += [] if opens_paragraph else [_Section()]
                sections[-1].heading, comments = comments, []
            sections[-1].units.append([*comments, index])
            comments = []
        if comments:
            sections += [_Section()] if sections[-1].units else []
            sections[-1].heading = comments
        is_loose = not sections[-1].heading
    return sections


def _refuse_to_change_precedence(document: ListFile, lines: list[int]) -> None:
    """Of two lines for one test the later decides, so those that disagree must keep their order."""
    position = {line: index for index, line in enumerate(lines)}
    earlier: dict[str, list[Waiver]] = {}
    for entry in document.entries:
        for other in earlier.setdefault(entry.test, []):
            overlap = None in (other.scope, entry.scope) or other.scope == entry.scope
            if (
                overlap
                and other.marker != entry.marker
                and position[other.line] > position[entry.line]
            ):
                raise UnwaiveError(
                    f"{display_path(document.path)}:{entry.line}: sorting would let line {other.line} overrule this one, "
                    f"which has another marker; give both the same marker, or remove one"
                )
        earlier[entry.test].append(entry)
