"""`stages`."""

from collections.abc import Sequence

import click

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.commands import stages
from unwaive.commands.edit import read_name
from unwaive.project.project import Project
from unwaive.render import stages as render
from unwaive.util.errors import UnwaiveError


@options.command("stages", "'tests/test_io.py::test_load[big]'")
@click.argument("tests", nargs=-1, metavar="[TEST]...")
@click.option(
    "--stage", "names", metavar="NAME", multiple=True, help="Instead, show the tests of this stage."
)
@options.formats()
@options.in_project
def command(
    project: Project, tests: tuple[str, ...], names: tuple[str, ...], style: Format
) -> None:
    """Show the stages that run a test, or the tests of a stage.

    TEST is a test id, a wider name, or words that an entry contains. With no argument, all stages
    are shown.
    """
    if tests and names:
        raise UnwaiveError("give either tests or --stage, not both")
    if names:
        _show_contents(project, names, style)
    else:
        _show_stages(project, tests, style)


def _show_stages(project: Project, tests: Sequence[str], style: Format) -> None:
    result = stages.find_stages(project, [read_name(test).test for test in tests])
    if style is Format.JSON:
        output.say_json(render.stages_as_json(result, project.matrix))
    else:
        output.say_lines(render.stages_as_text(result, project.matrix, tests))


def _show_contents(project: Project, names: Sequence[str], style: Format) -> None:
    contents = stages.contents_of(project, names)
    if style is Format.JSON:
        output.say_json(render.contents_as_json(contents))
    else:
        output.say_lines(render.contents_as_text(contents))
        output.tell("note", render.contents_summary(contents))
