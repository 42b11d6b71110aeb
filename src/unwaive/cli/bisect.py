"""`bisect`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from unwaive.cli import options, output
from unwaive.cli.bisect_options import with_bisect_request
from unwaive.cli.output import Format
from unwaive.cli.progress import showing_progress
from unwaive.commands.edit import read_name
from unwaive.project.project import Project

if TYPE_CHECKING:
    from unwaive.commands.bisect.command import BisectRequest


@options.command("bisect", "tests/test_io.py::test_load --package kernels --good 0.6.6 --bad 0.6.9")
@click.argument("test", metavar="TEST [-- PYTEST_ARGS]")
@with_bisect_request
@options.formats()
@options.in_project
def command(project: Project, test: str, request: "BisectRequest", style: Format) -> None:
    """Find the commit, or the version of a dependency, that made a test fail."""
    from unwaive.commands.bisect.command import bisect
    from unwaive.render import bisect as render

    name = read_name(test, request.platform)
    request = replace(request, test=name.test, platform=name.scope)
    with showing_progress() as progress:
        culprit = bisect(project, request, progress)
    if style is Format.JSON:
        output.say_json(render.as_json(culprit, name.test))
    else:
        output.say_lines(render.as_text(culprit))
