"""`sweep`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from unwaive.cli import options, output, sweep_report
from unwaive.cli.progress import showing_progress
from unwaive.commands.edit import complete_name, read_name
from unwaive.commands.sweep.request import SweepRequest
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import count


@options.command("sweep", "--platform H100 --budget 30m --apply -- --my-pytest-flag")
@click.argument("tests", nargs=-1, metavar="[TEST]... [-- PYTEST_ARGS]")
@options.flag("--apply", "Remove or narrow the proven lines.")
@options.open_pr
@options.flag("--per-bug", "With --open-pr: one for each bug, instead of one for all.")
@options.text("--platform", "NAME", "The platform that this machine is, or the one runner to use.")
@options.bug_filter
@options.text(
    "--fixed-by",
    "REF",
    "The commit that fixed the bug. Its waivers go first, and the evidence names it.",
)
@options.duration("--timeout", "SECONDS", "The limit for one attempt of one test.")
@options.duration("--budget", "TIME", "Stop after this long, such as 30m.")
@options.flag("--yes", "Run the tests that marks in the code skip, without asking.")
@options.flag("--no-run", "Judge by the results on record alone.")
@click.option(
    "--export",
    type=options.PATH,
    metavar="FILE.json",
    help="Write the outcomes here, for `unwaive ingest`.",
)
@options.formats()
@options.in_project
def sweep(
    project: Project,
    tests: tuple[str, ...],
    no_run: bool,
    yes: bool,
    open_pr: bool,
    per_bug: bool,
    export: Path | None,
    style: str,
    **wishes: Any,
) -> None:
    """Run the waived tests, and prove which waivers can go."""
    from unwaive.commands.sweep import command as workflow

    if export and export.suffix != ".json":
        raise click.BadParameter("the name must end with .json", param_hint="--export")
    waivers = options.read_waivers(project)
    names = [complete_name(read_name(test, None)[0], waivers) for test in tests]
    request = SweepRequest(
        names, pytest_arguments=options.pytest_arguments(), run=not no_run, export=export, **wishes
    )
    request = request if yes else replace(request, confirm=_ask)
    with options.proposing(project, open_pr) as proposer:
        if proposer:
            workflow.require_persistent_store(project)
        try:
            with showing_progress() as progress:
                result = workflow.sweep(project, waivers, request, progress)
        except KeyboardInterrupt:
            output.tell(
                "note",
                "interrupted; the finished results are kept, and the next sweep continues from them",
            )
            raise
        if proposer:
            proposer.propose_sweep(waivers, result, per_bug=per_bug)
        if style == "json":
            output.say_json(
                sweep_report.as_json(project, result)
                | {"pull_requests": proposer.opened if proposer else []}
            )
            for note in result.notes:
                output.tell("note", note)
        else:
            sweep_report.say(project, result, suggest=not proposer)


def _ask(marks: list[Waiver]) -> None:
    for waiver in marks:
        click.echo(
            output.paint(
                f"{output.place_of(waiver)}: {waiver.test}: {waiver.reason or 'no reason'}"
            ),
            err=True,
        )
    risk = f"this would lift {count(len(marks), 'mark')}, and a skipped test may be destructive or need a network"
    if not (sys.stdin.isatty() and click.confirm(f"{risk.capitalize()}. Run them?", err=True)):
        raise UnwaiveError(f"{risk}; pin any that must not run with `# keep`, then give --yes")
