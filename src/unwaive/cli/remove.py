"""`remove`."""

import click

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.commands import edit
from unwaive.project.project import Project
from unwaive.render import edit as render


@options.command("remove", "--bug 7")
@click.argument("test", required=False)
@options.bug_filter
@options.text("--platform", "NAME", "Only lines with this scope.")
@options.formats()
@options.in_project
def command(
    project: Project, test: str | None, bug: str | None, platform: str | None, style: Format
) -> int:
    """Remove waivers by test, bug or platform, without proof."""
    result = edit.remove(project, test, platform, bug)
    if style is Format.JSON:
        output.say_json(render.as_json(result))
    else:
        output.say_lines(render.as_text(result, "removed"))
    output.tell_all("warning", result.warnings)
    output.tell_all("note", result.notes)
    return 0 if result.changed else 1
