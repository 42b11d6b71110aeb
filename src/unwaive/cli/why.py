"""`why`."""

import click

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.commands.edit import complete_name, read_name
from unwaive.commands.why import explain
from unwaive.project.project import Project
from unwaive.render import why as render


@options.command("why", "'tests/test_io.py::test_load[big]'")
@click.argument("test")
@options.platform_filter
@options.formats()
@options.in_project
def command(project: Project, test: str, platform: str | None, style: Format) -> None:
    """Show every line that switches a test off, where, and since when.

    TEST is a test id, or a function, class, file or folder.
    """
    waivers = options.read_waivers(project)
    name = read_name(test, platform)
    explanation = explain(project, waivers, complete_name(name.test, waivers), name.scope)
    if style is Format.JSON:
        output.say_json(render.as_json(explanation, project))
    else:
        output.say_lines(render.as_text(explanation, waivers))
