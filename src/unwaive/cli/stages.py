"""`stages`."""

from collections import defaultdict
from typing import Any

import click

from unwaive.cli import options, output
from unwaive.commands.edit import read_name
from unwaive.inventory.load import load_waivers
from unwaive.inventory.placements import StageRun, placements_of, runs_of
from unwaive.matrix.stages import Stage
from unwaive.matrix.table import Placement
from unwaive.matrix.testlists import EVERYTHING
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import count, join_truncated


@options.command("stages", "'tests/test_io.py::test_load[big]'")
@click.argument("tests", nargs=-1, metavar="[TEST]...")
@click.option(
    "--stage", "names", metavar="NAME", multiple=True, help="Instead, show the tests of this stage."
)
@options.formats()
@options.in_project
def stages(project: Project, tests: tuple[str, ...], names: tuple[str, ...], style: str) -> None:
    """Show the stages that run a test, or the tests of a stage.

    TEST is a test id, a wider name, or words that an entry contains. With no argument, all stages are shown.
    """
    matrix = project.matrix
    if tests and names:
        raise UnwaiveError("give either tests or --stage, not both")
    if names:
        _say_tests(project, [stage for name in names for stage in matrix.named(name)], style)
        return
    placements = [
        each for test in tests for each in placements_of(project, read_name(test, None)[0])
    ]
    runs = defaultdict(list)
    for run in runs_of(project, load_waivers(project, missing_ok=True), placements):
        runs[run.stage.name].append(run)
    found = [stage for stage in matrix.stages if stage.name in runs or not tests]
    if style == "json":
        rows = [
            stage.as_json() | {"tests": list(map(_run_json, runs[stage.name]))} for stage in found
        ]
        output.say_json(
            {"stages": rows, "qa": qa_json(placements), "unread": list(map(str, matrix.unread))}
        )
        return
    if found:
        table = [
            (
                s.name,
                s.platform,
                s.gpus,
                s.when,
                _state(runs[s.name]) if tests else s.source or "all",
            )
            for s in found
        ]
        output.say_table(("stage", "platform", "gpus", "when", "test" if tests else "list"), table)
    say_qa(placements)
    if not matrix.is_declared:
        output.say("no stages are declared, so each platform counts as one that runs every test")
    elif tests and matrix.unread:
        output.say("it may also run in what could not be read")
    elif tests and not found:
        output.say(
            output.paint(
                f"no stage runs {join_truncated(tests)}{'' if placements else ': it is in no test list'}"
            )
        )


def _run_json(run: StageRun) -> dict[str, Any]:
    placement = run.placement
    return {
        "test": placement.subject,
        "entry": placement.entry.test,
        "path": display_path(placement.group.block.path),
        "line": placement.entry.line,
        "certain": placement.is_sure,
        "waived_by": run.waiver and run.waiver.line,
    }


def _state(runs: list[StageRun]) -> str:
    tests = {run.placement.subject for run in runs}
    running = {run.placement.subject for run in runs if not run.waiver}
    if len(tests) > 1:
        return count(len(tests), "test") + (
            f", {len(tests - running)} waived" if tests != running else ""
        )
    if not running:
        return f"waived by line {next(run.waiver.line for run in runs if run.waiver)}"
    return (
        "runs"
        if any(run.placement.is_sure for run in runs)
        else f"may run, by {runs[0].placement.entry.test}"
    )


def qa_json(placements: list[Placement]) -> list[dict[str, Any]]:
    """`platforms` is null where the settings do not give them."""
    lists: dict[str, list[str] | None] = {}
    for each in placements:
        if each.group.is_qa:
            path = display_path(each.group.block.path)
            lists[path] = (
                None if each.group.gap else sorted({*(lists.get(path) or ()), *each.qa_platforms})
            )
    return [{"path": path, "platforms": platforms} for path, platforms in lists.items()]


def say_qa(placements: list[Placement]) -> None:
    for listed in qa_json(placements):
        names = listed["platforms"]
        where = (
            "platforms that [qa] in the settings does not give"
            if names is None
            else join_truncated(names, 12) or "nothing"
        )
        output.say(output.paint(f"QA: {listed['path']}, on {where}"))


def _say_tests(project: Project, chosen: list[Stage], style: str) -> None:
    families = {stage.family: stage for stage in chosen}.values()
    placements = [
        each._replace(stages=[stage])
        for stage in families
        for each in project.matrix.entries_of(stage)
    ]
    runs = runs_of(project, load_waivers(project, missing_ok=True), placements)
    if style == "json":
        tests = [_run_json(run) | {"stage": run.stage.family} for run in runs]
        output.say_json({"stages": list(map(Stage.as_json, chosen)), "tests": tests})
        return
    for run in runs:
        test = "(every test)" if run.placement.subject == EVERYTHING else run.placement.subject
        output.say(
            output.paint(test)
            + (output.paint(f"  # waived by line {run.waiver.line}", "dim") if run.waiver else "")
        )
    shared = "; a family's shards share them" if any(stage.shards > 1 for stage in chosen) else ""
    output.tell(
        "note",
        f"{count(len(runs), 'entry', 'entries')} in {join_truncated([s.family for s in families])}{shared}",
    )
