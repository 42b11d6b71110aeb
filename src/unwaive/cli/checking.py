"""`check` and `fmt`."""

from enum import StrEnum
from typing import Annotated

import typer

from unwaive.cli import output
from unwaive.cli.options import TestRoot, Waivers, open_project
from unwaive.diagnostics import Severity
from unwaive.files import shown


class CheckFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"
    SARIF = "sarif"


def check(
    base: Annotated[
        str | None, typer.Option("--base", metavar="REF", help="Report only what is new since this branch or commit.")
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Make the safe fixes.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on a test that cannot be verified.")] = False,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the cache.")] = False,
    waivers: Waivers = None,
    test_root: TestRoot = None,
    output_format: Annotated[CheckFormat, typer.Option("--format", help="How to print the result.")] = CheckFormat.TEXT,
) -> None:
    """Find waivers that match nothing, and other faults, without importing the tests.

    Example: `unwaive check --base origin/main`
    """
    from unwaive.cli import diagnostics
    from unwaive.workflows import checking

    project = open_project(waivers, test_root)
    result = checking.check(project, base=base, strict=strict, fix=fix, use_cache=not no_cache)
    match output_format:
        case CheckFormat.TEXT:
            diagnostics.say_text(result)
        case CheckFormat.JSON:
            output.say_json({"diagnostics": list(map(diagnostics.as_json, result.diagnostics)), "fixed": result.fixed})
        case CheckFormat.GITHUB:
            diagnostics.say_github(result.diagnostics, project.root)
        case CheckFormat.SARIF:
            output.say_json(diagnostics.as_sarif(result.diagnostics, project.root))
    raise typer.Exit(int(any(found.severity is Severity.ERROR for found in result.diagnostics)))


def fmt(
    only_check: Annotated[bool, typer.Option("--check", help="Change nothing; exit 1 if it would.")] = False,
    waivers: Waivers = None,
    test_root: TestRoot = None,
) -> None:
    """Sort and tidy the list, keeping comments with their entries.

    Example: `unwaive fmt --check`
    """
    from unwaive.workflows.checking import format_list

    project = open_project(waivers, test_root)
    needed = format_list(project, write=not only_check)
    state = "is already tidy" if not needed else "needs `unwaive fmt`" if only_check else "was sorted and tidied"
    output.say(f"{shown(project.list_path)} {state}")
    raise typer.Exit(int(needed and only_check))
