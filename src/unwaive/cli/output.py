"""Printing. Results go to stdout; all else to stderr. Lines are never cut or wrapped, so ids can be copied."""

import json
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, TextIO

import click

from unwaive.lists.waiver import Waiver
from unwaive.util.diagnostics import Diagnostic
from unwaive.util.files import display_path

LIST_PATH = "unwaive.list_path"
COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def paint(
    text: object, colour: str | None = None, *, bold: bool = False, stream: TextIO | None = None
) -> str:
    """Text that is safe on a terminal, in colour if there is one and colour is wanted. `dim` counts as a colour."""
    plain = _CONTROL.sub("?", str(text))
    if not (colour or bold) or os.environ.get("NO_COLOR") or not (stream or sys.stdout).isatty():
        return plain
    return (
        click.style(plain, dim=True)
        if colour == "dim"
        else click.style(plain, fg=colour, bold=bold or None)
    )


def say(text: str = "") -> None:
    click.echo(text)


def tell(severity: str, message: str, place: str = "") -> None:
    label = paint(f"{severity}:", COLOURS[severity], bold=True, stream=sys.stderr)
    click.echo(f"{paint(place)}{label} {paint(message)}", err=True)


def tell_problem(problem: Diagnostic) -> None:
    tell(
        problem.severity,
        problem.message,
        f"{display_path(problem.path)}:{problem.line}:{problem.column}: ",
    )


def say_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2))


def say_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Columns line up, except after a cell so long that padding to it would scatter the rest."""
    cells = [list(header), *([paint(cell) for cell in row] for row in rows)]
    widths = [
        max((len(cell) for cell in column if len(cell) <= 80), default=0)
        for column in zip(*cells, strict=True)
    ]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    ]
    say("\n".join([paint(lines[0], bold=True), *lines[1:]]))


def place_of(waiver: Waiver) -> str:
    """A line of the list needs only its number."""
    return f"{display_path(waiver.mark.path)}:{waiver.line}" if waiver.mark else str(waiver.line)


def waiver_json(waiver: Waiver) -> dict[str, Any]:
    return {
        "path": display_path(
            waiver.mark.path if waiver.mark else click.get_current_context().meta[LIST_PATH]
        ),
        "line": waiver.line,
        "test": waiver.test,
        "scope": waiver.scope,
        "marker": waiver.marker,
        "reason": waiver.reason,
        "bugs": list(waiver.bugs),
    } | ({"condition": waiver.mark.condition or None} if waiver.mark else {})
