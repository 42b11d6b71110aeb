"""Cuts the versions of a list into the pieces that a merge keeps or drops as a whole."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import NamedTuple

from unwaive.lists.document import ListFile
from unwaive.lists.lines import is_comment, trimmed
from unwaive.lists.waiver import Waiver


class Key(NamedTuple):
    """What a piece is known by in every version: an entry's name, or else its text."""

    text: str
    is_comment: bool = False


@dataclass
class Piece:
    """A run of comment lines, all the lines for one name, or a line that cannot be read."""

    key: Key
    lines: list[str]  # without their ends
    gap: int  # blank lines above it
    waivers: list[Waiver] = field(default_factory=list)
    heading: Key | None = None  # the comment that it stands under


Version = dict[Key, Piece]


class Versions(NamedTuple):
    """The pieces of each of the three lists, in the order of its file."""

    base: Version
    ours: Version
    theirs: Version


def cut_versions(base: ListFile, ours: ListFile, theirs: ListFile) -> Versions:
    documents = (base, ours, theirs)
    cuts = [_cut(document) for document in documents]
    _tell_comments_apart(cuts)
    for document, pieces in zip(documents, cuts, strict=True):
        _set_headings(pieces, document)
    return Versions(*map(_by_key, cuts))


def _cut(document: ListFile) -> list[Piece]:
    entries = {entry.line - 1: entry for entry in document.entries}
    pieces = []
    gap = 0
    for run in _runs(document.lines):
        lines = [document.lines[index].rstrip("\r\n") for index in run]
        text = "\n".join(map(trimmed, lines))
        if not text:
            gap += 1
            continue
        if entry := entries.get(run[0]):
            pieces.append(Piece(Key(entry.name), lines, gap, [entry]))
        else:
            pieces.append(Piece(Key(text, is_comment(text)), lines, gap))
        gap = 0
    return pieces


def _runs(lines: list[str]) -> Iterator[list[int]]:
    """The indexes of the lines: adjacent comments together, and any other line by itself."""
    groups = groupby(range(len(lines)), key=lambda index: is_comment(lines[index]))
    for are_comments, indexes in groups:
        if are_comments:
            yield list(indexes)
        else:
            yield from ([index] for index in indexes)


def _tell_comments_apart(cuts: list[list[Piece]]) -> None:
    """A comment that any version has more than once is also known by the line below it."""
    repeated: set[Key] = set()
    for pieces in cuts:
        counts = Counter(piece.key for piece in pieces if piece.key.is_comment)
        repeated.update(key for key, times in counts.items() if times > 1)
    for pieces in cuts:
        for piece, below in zip_longest(pieces, pieces[1:]):
            if piece.key in repeated:
                text_below = below.key.text if below else ""
                piece.key = Key(f"{piece.key.text}\0{text_below}", is_comment=True)


def _set_headings(pieces: list[Piece], document: ListFile) -> None:
    """A comment heads its whole block, but only the next line where lines have own reasons."""
    heading = None
    for piece in pieces:
        if piece.key.is_comment:
            heading = piece.key
            continue
        if piece.gap:
            heading = None
        piece.heading = heading
        if document.format.holds_reasons:
            heading = None


def _by_key(pieces: list[Piece]) -> Version:
    """Later pieces of one key join the first."""
    version: Version = {}
    for piece in pieces:
        if first := version.get(piece.key):
            first.lines += piece.lines
            first.waivers += piece.waivers
        else:
            version[piece.key] = piece
    return version
