"""Options that mean the same on every command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from unwaive.cli import output
from unwaive.inventory.load import load_waivers
from unwaive.lists.in_force import Waivers
from unwaive.project.project import Project
from unwaive.settings.reading import parse_duration

if TYPE_CHECKING:
    from unwaive.bot.proposing import Proposer

Command = Callable[..., int | None]
Decorator = Callable[[Command], Command]

PATH = click.Path(path_type=Path)
waivers_option = click.option(
    "--waivers",
    type=PATH,
    metavar="FILE",
    help="The list. Default: the settings' own, or waives.txt.",
)
test_root_option = click.option(
    "--test-root", type=PATH, metavar="DIR", help="The folder that ids start from."
)
platform_filter = click.option(
    "--platform", metavar="NAME", help="Only lines that apply on this platform or stage."
)
reports = click.argument("paths", nargs=-1, type=PATH, metavar="FILE...", required=True)
open_pr = click.option(
    "--open-pr", is_flag=True, help="Push the change as a branch, and open its pull request."
)
bug_filter = click.option(
    "--bug", metavar="BUG", help="Only lines that cite this link or bug number."
)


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
    return click.option(
        "--format", "style", type=choices, default="text", help="How to print the result."
    )


def in_project(function: Command) -> Command:
    """Adds --waivers and --test-root, and passes the project that they describe."""

    @wraps(function)
    def with_project(waivers: Path | None, test_root: Path | None, **options: Any) -> int | None:
        project = Project.find(Path.cwd(), waivers, test_root)
        click.get_current_context().meta[output.LIST_PATH] = project.list_path
        status = function(project, **options)
        _warn_of_unread(project)
        return status

    return waivers_option(test_root_option(with_project))


def _warn_of_unread(project: Project) -> None:
    """Names the stage tables and test lists that the command had to do without."""
    has_needed_them = "matrix" in vars(project)
    is_said = click.get_current_context().command.name == "check"  # As findings.
    if has_needed_them and not is_said:
        for unread in project.matrix.unread:
            output.tell("warning", str(unread))


@contextmanager
def proposing(project: Project, is_wanted: bool) -> Iterator["Proposer | None"]:
    """For --open-pr. What it opened is said on stderr, after the command's own result."""
    if not is_wanted:
        yield None
        return
    from unwaive.bot.connection import connected
    from unwaive.bot.proposing import Proposer

    with connected(project) as forge:
        proposer = Proposer(project, forge)
        yield proposer
    for note in (*(f"the pull request is {url}" for url in proposer.opened), *proposer.notes):
        output.tell("note", note)


def pytest_arguments() -> list[str]:
    return list(click.get_current_context().obj)


def read_waivers(project: Project) -> Waivers:
    """The waivers in force, after reporting the list's bad lines."""
    waivers = load_waivers(project)
    for problem in waivers.list_file.problems:
        output.tell_problem(problem)
    return waivers
