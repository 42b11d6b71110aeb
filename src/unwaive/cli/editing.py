"""`add` and `remove`."""

import click

from unwaive.cli import options, output
from unwaive.commands import edit
from unwaive.lists.waiver import Marker
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path


@options.command(
    "add", "tests/test_io.py::test_load --platform H100 --bug https://example.com/bug/7"
)
@click.argument("test")
@options.text("--bug", "URL", "The link to the bug.")
@options.text("--reason", "TEXT", "Why, in words.")
@options.text("--platform", "NAME", "Waive it only there.")
@options.flag("--xfail", "Run it and expect failure, instead of skipping it.")
@options.flag("--force", "Add it even if there is no such test.")
@options.formats()
@options.in_project
def add(
    project: Project,
    test: str,
    bug: str | None,
    reason: str | None,
    platform: str | None,
    xfail: bool,
    force: bool,
    style: str,
) -> None:
    """Waive a test.

    TEST is a test id, or a function, class, file or folder.
    """
    why = " ".join(filter(None, [reason, bug]))
    result = edit.add(project, test, platform, Marker.XFAIL if xfail else None, why, force=force)
    _report(project, result, "added" if result.changed else "already waived:", style)


@options.command("remove", "--bug 7")
@click.argument("test", required=False)
@options.bug_filter
@options.text("--platform", "NAME", "Only lines with this scope.")
@options.formats()
@options.in_project
def remove(
    project: Project, test: str | None, bug: str | None, platform: str | None, style: str
) -> int:
    """Remove waivers by test, bug or platform, without proof."""
    result = edit.remove(project, test, platform, bug)
    _report(project, result, "removed", style)
    return 0 if result.changed else 1


def _report(project: Project, result: edit.EditResult, verb: str, style: str) -> None:
    if style == "json":
        lines = [output.waiver_json(waiver) for waiver in result.waivers]
        output.say_json({"changed": result.changed, "waivers": lines, "warnings": result.warnings})
    else:
        for waiver in result.waivers:
            output.say(
                output.paint(
                    f"{display_path(project.list_path)}:{waiver.line}: {verb} {waiver.name}"
                )
            )
    for warning in result.warnings:
        output.tell("warning", warning)
    for note in result.notes:
        output.tell("note", note)


@options.command("import", "tests/test_io.py")
@click.argument("tests", nargs=-1, metavar="[TEST]...")
@options.bug_filter
@options.flag("--all", "Every mark that can be moved.", "everything")
@options.formats()
@options.in_project
def import_marks(
    project: Project, tests: tuple[str, ...], bug: str | None, everything: bool, style: str
) -> int:
    """Move skip and xfail marks from the code into the list."""
    from unwaive.commands import import_marks

    if not (tests or bug or everything):
        raise UnwaiveError("say which marks to move: give tests, --bug or --all")
    result = import_marks.import_marks(
        project, [edit.read_name(test, None)[0] for test in tests], bug
    )
    if style == "json":
        declined = [
            output.waiver_json(waiver) | {"why": why} for waiver, why in result.declined.items()
        ]
        output.say_json(
            {"waivers": list(map(output.waiver_json, result.moved)), "declined": declined}
        )
    else:
        for waiver in (*result.moved, *result.declined):
            fate = (
                f"left, as {result.declined[waiver]}"
                if waiver in result.declined
                else f"moved to {display_path(project.list_path)}"
            )
            output.say(output.paint(f"{output.place_of(waiver)}: {waiver.test}: {fate}"))
    for note in result.notes:
        output.tell("note", note)
    return bool(result.declined)
