"""Text for a terminal. Lines are never cut or wrapped, so that ids can be copied."""

import os
import re
import sys
from collections.abc import Sequence
from typing import TextIO

import click

DIM = "dim"  # counts as a colour
SEVERITY_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MAX_COLUMN_WIDTH = 80
_USUAL_SHARE = 0.95


def paint(
    text: object, colour: str | None = None, *, bold: bool = False, stream: TextIO | None = None
) -> str:
    """The text made safe for a terminal, and styled if `stream` or stdout wants colour."""
    plain = _CONTROL.sub("?", str(text))
    if not (colour or bold) or not _wants_colour(stream or sys.stdout):
        return plain
    if colour == DIM:
        return click.style(plain, dim=True)
    return click.style(plain, fg=colour, bold=bold or None)


def _wants_colour(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and stream.isatty()


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Lines up the columns, except after a cell so long that padding would scatter the rest."""
    body = [list(map(paint, row)) for row in rows]
    widths = [_width_of(column) for column in zip(header, *body, strict=True)]
    lines = [paint(_pad(header, widths), bold=True)]
    lines += [_pad(row, widths) for row in body]
    return "\n".join(lines)


def _width_of(column: Sequence[str]) -> int:
    """A few cells that are far longer than the rest do not widen their column."""
    lengths = sorted(map(len, column))
    usual = lengths[int(len(lengths) * _USUAL_SHARE)]
    most = min(2 * usual, _MAX_COLUMN_WIDTH)
    return max((length for length in lengths if length <= most), default=0)


def _pad(row: Sequence[str], widths: Sequence[int]) -> str:
    cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
    return "  ".join(cells).rstrip()
