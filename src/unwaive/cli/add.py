"""`add`."""

import click

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.commands import edit
from unwaive.lists.waiver import Marker
from unwaive.project.project import Project
from unwaive.render import edit as render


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
def command(
    project: Project,
    test: str,
    bug: str | None,
    reason: str | None,
    platform: str | None,
    xfail: bool,
    force: bool,
    style: Format,
) -> None:
    """Waive a test.

    TEST is a test id, or a function, class, file or folder.
    """
    marker = Marker.XFAIL if xfail else None
    whole_reason = " ".join(filter(None, [reason, bug]))
    result = edit.add(project, test, platform, marker, whole_reason, force=force)
    if style is Format.JSON:
        output.say_json(render.as_json(result))
    else:
        verb = "added" if result.changed else "already waived:"
        output.say_lines(render.as_text(result, verb))
    output.tell_all("warning", result.warnings)
    output.tell_all("note", result.notes)
