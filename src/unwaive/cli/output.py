"""Printing. Results go to stdout, and all else to stderr."""

import json
import sys
from collections.abc import Iterable
from enum import StrEnum
from typing import Any

import click

from unwaive.render.terminal import SEVERITY_COLOURS, paint
from unwaive.util.diagnostics import Diagnostic
from unwaive.util.files import display_path


class Format(StrEnum):
    """The values of --format. Every command that has the flag knows the first two."""

    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    MATRIX = "matrix"
    GITHUB = "github"
    SARIF = "sarif"


def say(text: str = "") -> None:
    """Prints a part of the result."""
    click.echo(text)


def say_lines(lines: Iterable[str]) -> None:
    for line in lines:
        say(line)


def say_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2))


def tell(severity: str, message: str, place: str = "") -> None:
    """Prints an error, a warning or a note, which is no part of the result."""
    label = paint(f"{severity}:", SEVERITY_COLOURS[severity], bold=True, stream=sys.stderr)
    click.echo(f"{paint(place)}{label} {paint(message)}", err=True)


def tell_all(severity: str, messages: Iterable[str]) -> None:
    for message in messages:
        tell(severity, message)


def tell_problems(problems: Iterable[Diagnostic]) -> None:
    for problem in problems:
        place = f"{display_path(problem.path)}:{problem.line}:{problem.column}: "
        tell(problem.severity, problem.message, place)
