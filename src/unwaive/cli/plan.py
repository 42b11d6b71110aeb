"""`plan`."""

import json
from pathlib import Path

import click

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.project.project import Project
from unwaive.render import plan as render
from unwaive.selection.misses import Audit, Failure, audit
from unwaive.selection.plan import Plan, plan


@options.command("plan", "--base origin/main")
@options.text("--base", "REF", "The branch or commit that this change is against.", required=True)
@options.path("--write-lists", "DIR", "Write each stage's list there, with only the needed tests.")
@click.option(
    "--check",
    "reports",
    metavar="REPORT",
    type=options.PATH,
    multiple=True,
    help="Say which failures of this full run the plan would have missed.",
)
@options.text("--platform", "NAME", "Where the reports of --check ran, if they do not say.")
@options.formats(Format.MATRIX)
@options.in_project
def command(
    project: Project,
    base: str,
    write_lists: Path | None,
    reports: tuple[Path, ...],
    platform: str | None,
    style: Format,
) -> int:
    """Choose the least CI that proves a change."""
    result = plan(project, base)
    checked = _check(project, result, reports, platform) if reports else None
    if write_lists:
        from unwaive.selection.list_copies import write_lists as write

        write(project, result, write_lists)
    if style is Format.JSON:
        output.say_json(render.as_json(result) | (render.audit_json(checked) if checked else {}))
    elif style is Format.MATRIX:
        jobs = render.as_matrix(result, is_narrowed=bool(write_lists))
        print(json.dumps(jobs))  # On one line, as a job's output must be.
    elif checked:
        output.say_lines(render.audit_lines(result, checked))
    else:
        output.say_lines(render.as_text(result))
    return 1 if checked and checked.missed else 0


def _check(
    project: Project, result: Plan, reports: tuple[Path, ...], platform: str | None
) -> Audit:
    from unwaive.commands.triage.observations import observations_in

    seen = list(observations_in(project, reports, platform))
    failed = [Failure(each.test, each.platform) for each in seen if each.status.is_failure]
    passed = {Failure(each.test, each.platform) for each in seen if each.has_passed}
    return audit(project, result, [each for each in dict.fromkeys(failed) if each not in passed])
