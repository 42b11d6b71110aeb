"""`diff`."""

import click

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.commands.diff import diff
from unwaive.project.project import Project
from unwaive.render import diff as render


@options.command("diff", "origin/main")
@click.argument("old", default="HEAD")
@click.argument("new", required=False)
@options.formats()
@options.in_project
def command(project: Project, old: str, new: str | None, style: Format) -> None:
    """Show which waivers changed, and which tests start or stop running.

    OLD and NEW are files or git revisions. By default OLD is HEAD, and NEW the list as it is now.
    """
    result = diff(project, old, new)
    output.tell_problems(result.problems)
    if style is Format.JSON:
        output.say_json(render.as_json(result.changes, result.notes))
    else:
        output.say_lines(render.as_text(result.changes, result.notes))
