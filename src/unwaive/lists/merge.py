"""A three-way merge of lists, by entry.

Each version is cut into pieces: an entry, or a run of comment lines. First it is decided which pieces survive. Then
our file is the frame, and each piece that only they have goes behind the piece that it follows in theirs.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, TypeVar

from unwaive.lists import tidy
from unwaive.lists.document import ListFile
from unwaive.lists.lines import is_comment, trimmed
from unwaive.lists.waiver import Waiver
from unwaive.util.errors import UnwaiveError

T = TypeVar("T")
Key = tuple[str, str]
_ENTRY, _COMMENT = "entry", "comment"
_MIN_TO_SHOW_ORDER = 3


@dataclass
class _Piece:
    key: Key
    lines: list[str]
    gap: int  # blank lines above it
    waivers: list[Waiver] = field(default_factory=list)
    heading: Key | None = None


Version = dict[Key, _Piece]


class Merged(NamedTuple):
    document: ListFile
    conflicts: list[str]


def merge(
    base: ListFile, ours: ListFile, theirs: ListFile, *, settle: bool = False, width: int = 7
) -> Merged:
    """With `settle` nothing conflicts: a removal holds, and otherwise our line does."""
    if theirs.lines in (base.lines, ours.lines):
        return Merged(ours, [])
    if ours.lines == base.lines:
        return Merged(theirs, [])
    versions = _versions([base, ours, theirs])
    old, mine, other = versions
    texts: dict[Key, list[str]] = {}
    disputed = []
    for key in mine | other:
        lines = _decide([version.get(key) for version in versions], (base, ours, theirs))
        if lines is None:
            disputed += [] if settle else [key]
            lines = (
                []
                if settle and not (key in mine and key in other)
                else (mine.get(key) or other[key]).lines
            )
        if lines:
            texts[key] = lines
    _keep_comments_with_entries(texts, old, mine, other)
    result = ours.with_lines(_laid_out(texts, old, mine, other))
    if not result.is_sorted and _is_kept_sorted(ours, theirs):
        with suppress(UnwaiveError):
            result = tidy.in_order(result)

    marked = {}
    for key in disputed:
        sides = [version[key].lines if key in version else [] for version in (mine, other)]
        marked[key[1]] = [
            f"{'<' * width} ours",
            *sides[0],
            "=" * width,
            *sides[1],
            f"{'>' * width} theirs",
        ]
    names = {entry.line - 1: entry.name for entry in result.entries if entry.name in marked}
    lines = [
        text
        for i, line in enumerate(result.lines)
        for text in (marked.pop(names[i], []) if i in names else [line])
    ]
    return Merged(result.with_lines(lines), [name for _, name in disputed])


def _versions(documents: Sequence[ListFile]) -> list[Version]:
    """A comment that is there more than once is told apart by the line below it."""
    cuts = list(map(_cut, documents))
    repeated = {
        key
        for cut in cuts
        for key, times in Counter(piece.key for piece in cut).items()
        if times > 1
    }
    versions = []
    for document, cut in zip(documents, cuts, strict=True):
        version: Version = {}
        heading = None
        for piece, below in zip(cut, [*cut[1:], None], strict=False):
            if piece.key[0] == _COMMENT and piece.key in repeated:
                piece.key = (_COMMENT, f"{piece.key[1]}\0{below and below.key[1]}")
            piece.heading = None if piece.gap or piece.key[0] == _COMMENT else heading
            heading = (
                piece.key
                if piece.key[0] == _COMMENT
                else piece.heading
                if not document.format.holds_reasons
                else None
            )
            if (first := version.setdefault(piece.key, piece)) is not piece:
                first.lines += piece.lines
                first.waivers += piece.waivers
        versions.append(version)
    return versions


def _cut(document: ListFile) -> list[_Piece]:
    entries = {entry.line: entry for entry in document.entries}
    pieces, gap = [], 0
    numbered = [(number, line.rstrip("\r\n")) for number, line in enumerate(document.lines, 1)]
    for are_comments, group in groupby(numbered, key=lambda pair: is_comment(pair[1])):
        for run in [list(group)] if are_comments else [[pair] for pair in group]:
            lines, entry = [text for _, text in run], entries.get(run[0][0])
            if not (text := "\n".join(map(trimmed, lines))):
                gap += 1
                continue
            key = (_COMMENT if are_comments else _ENTRY, entry.name if entry else text)
            pieces.append(_Piece(key, lines, gap, [entry] if entry else []))
            gap = 0
    return pieces


def _three_way(old: T, mine: T, other: T) -> T:
    return other if mine == old else mine


def _decide(pieces: list[_Piece | None], documents: Sequence[ListFile]) -> list[str] | None:
    """The lines of one piece in the result; None for a conflict."""
    said = [_statements(piece, document) for piece, document in zip(pieces, documents, strict=True)]
    old, mine, other = (set(statements) for statements in said)
    if other in (old, mine) or mine == old:
        winner = pieces[1] if other in (old, mine) else pieces[2]
        if mine == other == old and all(
            pieces
        ):  # Either side may have respelled it, or dropped a repeat.
            return _three_way(*(piece.lines for piece in pieces if piece))
        return winner.lines if winner else []
    waivers = [piece.waivers if piece else [] for piece in pieces]
    if not (mine and other):
        claims = [
            {(waiver.marker, waiver.bugs, waiver.is_pinned) for waiver in each} for each in waivers
        ]
        return [] if claims[1] | claims[2] <= claims[0] else None
    if max(map(len, (old, mine, other))) > 1:
        return [
            line
            for says, line in (said[2] | said[1]).items()
            if says not in old or says in mine & other
        ]
    fields = list(
        zip(*(next(iter(each), (None, None, "")) for each in (old, mine, other)), strict=True)
    )
    if not old:  # Both added it, so there is no marker to fall back on.
        fields[0] = (object(), *fields[0][1:])
    if any(len(set(values)) == 3 for values in fields):
        return None
    marker, reason, comment = (_three_way(*values) for values in fields)
    return [
        tidy.clean_text(
            documents[1], waivers[1][0]._replace(marker=marker, reason=reason, comment=comment)
        )
    ]


def _statements(piece: _Piece | None, document: ListFile) -> dict[tuple[object, ...], str]:
    """What each line says, whatever its spelling. A plain list's reason stands on another line."""
    if not piece or not piece.waivers:
        return {("present",): ""} if piece else {}
    is_plain = not document.format.holds_reasons
    return {
        (None, None, waiver.comment)
        if is_plain
        else (waiver.marker, waiver.reason, waiver.comment): line
        for waiver, line in zip(piece.waivers, piece.lines, strict=False)
    }


def _keep_comments_with_entries(
    texts: dict[Key, list[str]], old: Version, mine: Version, other: Version
) -> None:
    """A new comment goes if all its entries went. An old one comes back if only a new entry is left under it."""
    for version in (mine, other):
        under = defaultdict(list)
        for piece in version.values():
            under[piece.heading].append(piece.key)
        for heading, keys in under.items():
            left = [key for key in keys if key in texts]
            if (
                heading
                and heading not in old
                and not left
                and not (heading in mine and heading in other)
            ):
                texts.pop(heading, None)
            elif heading and left and all(key not in old for key in left):
                texts.setdefault(heading, version[heading].lines)


def _laid_out(
    texts: dict[Key, list[str]], old: Version, mine: Version, other: Version
) -> list[str]:
    def moved(key: Key) -> bool:
        """They put it under another comment, and did not just reword the one above it."""
        before = old[key].heading
        return mine[key].heading == before != other[key].heading and (
            before is None or before in other
        )

    frame = [key for key in mine if not (key in old and key in other and moved(key))]
    following: dict[Key | None, Key | None] = dict(zip([None, *frame], [*frame, None], strict=True))
    anchor: Key | None = None
    for key, piece in other.items():
        if key not in following:
            # A new block must not cut our additions off from the block that they are in.
            opens_block = piece.gap or key[0] == _COMMENT
            while (
                opens_block
                and (after := following[anchor])
                and after not in old
                and after not in other
            ):
                anchor = after
            following[key], following[anchor] = following[anchor], key
        anchor = key

    lines: list[str] = []
    gap, next_key = 0, following[None]
    while next_key:
        key, next_key = next_key, following[next_key]
        gaps = [
            version[key].gap
            for version in (old, mine, other)
            if key in version and key != next(iter(version))
        ]
        own = _three_way(*gaps) if len(gaps) == 3 else gaps[-1] if gaps else 0
        gap = max(own, gap if key not in old else 0)
        if key in texts:
            touches = key[0] == _COMMENT and lines and is_comment(lines[-1])
            lines += [""] * (max(gap, bool(touches)) if lines else 0) + texts[key]
            gap = 0
    return lines


def _is_kept_sorted(*sides: ListFile) -> bool:
    sizes = [len(side.entries) for side in sides if side.is_sorted]
    return len(sizes) == len(sides) or max(sizes, default=0) >= _MIN_TO_SHOW_ORDER
