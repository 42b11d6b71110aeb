"""`plan`."""

import json

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.project.project import Project
from unwaive.render import plan as render
from unwaive.selection.plan import plan


@options.command("plan", "--base origin/main")
@options.text("--base", "REF", "The branch or commit that this change is against.", required=True)
@options.formats(Format.MATRIX)
@options.in_project
def command(project: Project, base: str, style: Format) -> None:
    """Choose the least CI that proves a change."""
    result = plan(project, base)
    if style is Format.JSON:
        output.say_json(render.as_json(result))
    elif style is Format.MATRIX:
        print(json.dumps(render.as_matrix(result)))  # On one line, as a job's output must be.
    else:
        output.say_lines(render.as_text(result))
