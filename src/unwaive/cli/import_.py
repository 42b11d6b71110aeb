"""`import`."""

import click

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.commands.edit import read_name
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError


@options.command("import", "tests/test_io.py")
@click.argument("tests", nargs=-1, metavar="[TEST]...")
@options.bug_filter
@options.flag("--all", "Every mark that can be moved.", parameter="everything")
@options.formats()
@options.in_project
def command(
    project: Project, tests: tuple[str, ...], bug: str | None, everything: bool, style: Format
) -> int:
    """Move skip and xfail marks from the code into the list."""
    from unwaive.commands.import_marks import import_marks
    from unwaive.render import import_marks as render

    if not (tests or bug or everything):
        raise UnwaiveError("say which marks to move: give tests, --bug or --all")
    names = [read_name(test).test for test in tests]
    result = import_marks(project, names, bug)
    if style is Format.JSON:
        output.say_json(render.as_json(result))
    else:
        output.say_lines(render.as_text(result, project.lists.title))
    output.tell_all("note", result.notes)
    return 1 if result.declined else 0
