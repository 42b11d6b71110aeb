"""Matching a text against fixed pieces with a wildcard between each two."""

from collections.abc import Sequence


def fits(text: str, pieces: Sequence[str]) -> bool:
    """Whether the text is the pieces in order, with anything or nothing between them.

    `a*b*` has the pieces "a", "b" and "". Each piece is sought once, so no pattern can take long.
    """
    if len(pieces) == 1:
        return text == pieces[0]
    first, *middle, last = pieces
    position = len(first)
    end = len(text) - len(last)
    if position > end or not (text.startswith(first) and text.endswith(last)):
        return False
    for piece in middle:
        start = text.find(piece, position, end)
        if start < 0:
            return False
        position = start + len(piece)
    return True
