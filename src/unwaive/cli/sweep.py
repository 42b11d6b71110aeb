"""`sweep`."""

import click

from unwaive.cli import options, output
from unwaive.project import Project
from unwaive.workflows.editing import read_name


@options.command("sweep", "--platform H100 --budget 30m --apply -- --my-pytest-flag")
@click.argument("tests", nargs=-1, metavar="[TEST]... [-- PYTEST_ARGS]")
@options.flag("--apply", "Remove or narrow the proven lines.")
@options.text("--platform", "NAME", "The platform that this machine is.")
@options.duration("--timeout", "SECONDS", "The limit for one attempt of one test.")
@options.duration("--budget", "TIME", "Stop after this long, such as 30m.")
@options.formats()
@options.in_project
def sweep(
    project: Project,
    tests: tuple[str, ...],
    apply: bool,
    platform: str | None,
    timeout: float | None,
    budget: float | None,
    style: str,
) -> None:
    """Run the waived tests, and prove which waivers can go."""
    from unwaive.cli import sweep_report
    from unwaive.cli.progress import showing_progress
    from unwaive.workflows import sweep as workflow

    names = [read_name(test, None)[0] for test in tests]
    document = options.read_list(project)
    try:
        with showing_progress() as progress:
            result = workflow.sweep(
                project,
                document,
                workflow.Request(names, platform, timeout, budget, options.pytest_arguments(), apply),
                progress,
            )
    except KeyboardInterrupt:
        output.tell("note", "interrupted; the finished results are kept, and the next sweep continues from them")
        raise
    if style == "json":
        output.say_json(sweep_report.as_json(project, result))
        for note in result.notes:
            output.tell("note", note)
    else:
        sweep_report.say(project, result)
