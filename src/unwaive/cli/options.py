"""Options that mean the same on every command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from unwaive.cli import output
from unwaive.config.reading import parse_duration
from unwaive.errors import UnwaiveError
from unwaive.lists.document import WaiverList
from unwaive.project import Project


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Waivers = Annotated[
    Path | None, typer.Option("--waivers", metavar="FILE", help="The list. Default: the settings' own, or waives.txt.")
]
TestRoot = Annotated[Path | None, typer.Option("--test-root", metavar="DIR", help="The folder that ids start from.")]
OutputFormat = Annotated[Format, typer.Option("--format", help="How to print the result.")]
Bug = Annotated[str | None, typer.Option("--bug", metavar="BUG", help="Only lines that cite this link or bug number.")]


def open_project(waivers: Path | None, test_root: Path | None) -> Project:
    return Project.find(Path.cwd(), waivers, test_root)


def read_list(project: Project) -> WaiverList:
    """The list, after reporting its bad lines."""
    waivers = project.read_list()
    for problem in waivers.problems:
        output.tell_problem(problem)
    return waivers


def duration(flag: str, text: str | None) -> float | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise UnwaiveError(f"{flag}: {error}") from None
