"""`results`."""

import click

from unwaive import ids
from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.commands.edit import complete_name, read_name
from unwaive.inventory.load import load_waivers
from unwaive.project.project import Project


@options.command("results", "tests/test_io.py::test_load --platform H100")
@click.argument("test")
@options.text("--platform", "NAME", "Only the results from this platform.")
@options.formats()
@options.in_project
def command(project: Project, test: str, platform: str | None, style: Format) -> None:
    """Show a test's stored results, and the run and machine of each.

    TEST is a test id, or a function, class, file or folder.
    """
    from unwaive.commands.results import find_results
    from unwaive.render import results as render

    typed = read_name(test, platform)
    name = ids.clean(typed.test)
    is_folder = any(entry.name == name for entry in project.test_root.glob("*"))
    if not is_folder:
        name = complete_name(name, load_waivers(project, missing_ok=True))
    results = find_results(project, name, typed.scope)
    if style is Format.JSON:
        output.say_json(render.as_json(results))
    else:
        output.say(render.as_text(results))
    output.tell_all("warning", results.troubles)
