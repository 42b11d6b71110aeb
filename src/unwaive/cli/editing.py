"""`add` and `remove`."""

from typing import Annotated

import typer

from unwaive.cli import output
from unwaive.cli.options import Bug, Format, OutputFormat, TestRoot, Waivers, open_project
from unwaive.files import shown
from unwaive.project import Project
from unwaive.workflows import editing


def add(
    test: Annotated[str, typer.Argument(metavar="TEST", help="A test id, or a function, class, file or folder.")],
    bug: Annotated[str | None, typer.Option("--bug", metavar="URL", help="The link to the bug.")] = None,
    reason: Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why, in words.")] = None,
    platform: Annotated[str | None, typer.Option("--platform", metavar="NAME", help="Waive it only there.")] = None,
    xfail: Annotated[bool, typer.Option("--xfail", help="Run it and expect failure, instead of skipping it.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Add it even if there is no such test.")] = False,
    waivers: Waivers = None,
    test_root: TestRoot = None,
    output_format: OutputFormat = Format.TEXT,
) -> None:
    """Waive a test.

    Example: `unwaive add tests/test_io.py::test_load --platform H100 --bug https://example.com/bug/7`
    """
    project = open_project(waivers, test_root)
    why = " ".join(filter(None, [reason, bug]))
    result = editing.add(project, test, platform, "XFAIL" if xfail else None, why, force=force)
    _report(project, result, "added" if result.changed else "already waived:", output_format)


def remove(
    test: Annotated[str | None, typer.Argument(metavar="[TEST]", help="The name on the line.")] = None,
    bug: Bug = None,
    platform: Annotated[
        str | None, typer.Option("--platform", metavar="NAME", help="Only lines with this scope.")
    ] = None,
    waivers: Waivers = None,
    test_root: TestRoot = None,
    output_format: OutputFormat = Format.TEXT,
) -> None:
    """Remove waivers by test, bug or platform, without proof.

    Example: `unwaive remove --bug 7`
    """
    project = open_project(waivers, test_root)
    result = editing.remove(project, test, platform, bug)
    _report(project, result, "removed", output_format)
    raise typer.Exit(0 if result.changed else 1)


def _report(project: Project, result: editing.Edit, verb: str, output_format: Format) -> None:
    if output_format is Format.JSON:
        lines = [output.waiver_json(waiver) for waiver in result.waivers]
        output.say_json({"changed": result.changed, "waivers": lines, "warnings": result.warnings})
    else:
        for waiver in result.waivers:
            output.say(output.paint(f"{shown(project.list_path)}:{waiver.line}: {verb} {waiver.name}"))
    for warning in result.warnings:
        output.tell("warning", warning)
