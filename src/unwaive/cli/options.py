"""Options that mean the same on every command."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from unwaive.cli import output
from unwaive.config.reading import parse_duration
from unwaive.lists.document import WaiverList
from unwaive.project import Project

Command = Callable[..., int | None]
Decorator = Callable[[Command], Command]

PATH = click.Path(path_type=Path)
waivers_option = click.option(
    "--waivers", type=PATH, metavar="FILE", help="The list. Default: the settings' own, or waives.txt."
)
test_root_option = click.option("--test-root", type=PATH, metavar="DIR", help="The folder that ids start from.")
platform_filter = click.option("--platform", metavar="NAME", help="Only lines that apply on this platform or stage.")
reports = click.argument("paths", nargs=-1, type=PATH, metavar="FILE...", required=True)
bug_filter = click.option("--bug", metavar="BUG", help="Only lines that cite this link or bug number.")


def command(name: str, example: str) -> Callable[[Command], click.Command]:
    return click.command(name, epilog=f"\b\nExample:\n  unwaive {name} {example}".rstrip())


def flag(name: str, meaning: str, parameter: str = "") -> Decorator:
    return click.option(name, *filter(None, [parameter]), is_flag=True, help=meaning)


def text(name: str, metavar: str, meaning: str, *, required: bool = False) -> Decorator:
    return click.option(name, metavar=metavar, help=meaning, required=required)


def duration(name: str, metavar: str, meaning: str, *, required: bool = False) -> Decorator:
    return click.option(name, metavar=metavar, type=parse_duration, help=meaning, required=required)


def formats(*others: str) -> Decorator:
    choices = click.Choice(["text", "json", *others])
    return click.option("--format", "style", type=choices, default="text", help="How to print the result.")


def in_project(function: Command) -> Command:
    """Adds --waivers and --test-root, and passes the project that they describe."""

    @wraps(function)
    def with_project(waivers: Path | None, test_root: Path | None, **options: Any) -> int | None:
        return function(Project.find(Path.cwd(), waivers, test_root), **options)

    return waivers_option(test_root_option(with_project))


def pytest_arguments() -> list[str]:
    return list(click.get_current_context().obj)


def read_list(project: Project) -> WaiverList:
    """The list, after reporting its bad lines."""
    waivers = project.read_list()
    for problem in waivers.problems:
        output.tell_problem(problem)
    return waivers
