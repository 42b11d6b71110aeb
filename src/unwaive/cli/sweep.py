"""`sweep`."""

from typing import Annotated

import typer

from unwaive.cli import output
from unwaive.cli.options import Format, OutputFormat, TestRoot, Waivers, duration, open_project, read_list
from unwaive.workflows.editing import read_name


def sweep(
    context: typer.Context,
    tests: Annotated[
        list[str] | None, typer.Argument(metavar="[TEST]... [-- PYTEST_ARGS]", help="Only the waivers of these tests.")
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Remove or narrow the proven lines.")] = False,
    platform: Annotated[
        str | None, typer.Option("--platform", metavar="NAME", help="The platform that this machine is.")
    ] = None,
    timeout: Annotated[
        str | None, typer.Option("--timeout", metavar="SECONDS", help="The limit for one attempt of one test.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option("--budget", metavar="TIME", help="Stop after this long, such as 30m.")
    ] = None,
    waivers: Waivers = None,
    test_root: TestRoot = None,
    output_format: OutputFormat = Format.TEXT,
) -> None:
    """Run the waived tests, and prove which waivers can go.

    Example: `unwaive sweep --platform H100 --budget 30m --apply -- --my-pytest-flag`
    """
    from unwaive.cli import sweep_report
    from unwaive.cli.progress import showing_progress
    from unwaive.workflows import sweep as workflow

    project = open_project(waivers, test_root)
    names = [read_name(test, None)[0] for test in tests or ()]
    limits = duration("--timeout", timeout), duration("--budget", budget)
    document = read_list(project)
    try:
        with showing_progress() as progress:
            result = workflow.sweep(
                project, document, workflow.Request(names, platform, *limits, context.obj, apply), progress
            )
    except KeyboardInterrupt:
        output.tell("note", "interrupted; the finished results are kept, and the next sweep continues from them")
        raise typer.Exit(130) from None
    if output_format is Format.JSON:
        output.say_json(sweep_report.as_json(project, result))
        for note in result.notes:
            output.tell("note", note)
    else:
        sweep_report.say(project, result)
