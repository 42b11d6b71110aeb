"""`report`."""

from pathlib import Path

import click

from unwaive.cli import options, output
from unwaive.project.project import Project
from unwaive.util import files
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import count


@options.command("report", "--output waivers.html")
@click.option(
    "--output",
    "destination",
    type=options.PATH,
    metavar="FILE",
    required=True,
    help="Where to write it.",
)
@options.formats()
@options.in_project
def report(project: Project, destination: Path, style: str) -> None:
    """Write one HTML page that shows the whole debt."""
    from unwaive.commands.report import overview
    from unwaive.render.page.html import render

    if destination.resolve() in (project.list_path.resolve(), project.settings_file):
        raise UnwaiveError(
            f"--output {destination} is the project's own file; name another, such as waivers.html"
        )
    found = overview(project, options.read_waivers(project))
    files.overwrite(destination, render(project, found).encode())
    if style == "json":
        output.say_json(
            {"path": str(destination), "waivers": len(found.rows), "notes": found.notes}
        )
    else:
        output.say(f"wrote {destination}, with {count(len(found.rows), 'waiver')}")
