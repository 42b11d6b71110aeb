"""`triage`."""

from pathlib import Path
from typing import Any

import click

from unwaive.cli import options, output
from unwaive.cli.output import paint
from unwaive.commands.triage.result import Failure, FailureLabel, Triage
from unwaive.lists.waiver import links_in
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.render.triage import headline, render
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import count

_MAX_SHOWN = 3


@options.command("triage", "results/ --apply --group 1 --bug https://example.com/bug/7")
@options.reports
@options.text("--platform", "NAME", "Where they ran. Default: as for `ingest`.")
@options.text("--base", "REF", "The target branch. Default: origin's main branch.")
@options.flag("--apply", "Add the narrowest waivers that cover the failures.")
@options.open_pr
@options.text("--bug", "URL", "The bug that the new waivers cite.")
@click.option(
    "--group", "groups", type=int, multiple=True, metavar="N", help="Waive only this group."
)
@click.option(
    "--test",
    "tests",
    multiple=True,
    metavar="TEST",
    help="Waive only this test, or those within it.",
)
@options.formats("markdown")
@options.in_project
def triage(
    project: Project,
    paths: tuple[Path, ...],
    platform: str | None,
    base: str | None,
    apply: bool,
    open_pr: bool,
    bug: str | None,
    groups: tuple[int, ...],
    tests: tuple[str, ...],
    style: str,
) -> None:
    """Explain a failed run: its failures by cause, and which of them are new."""
    from unwaive.commands.triage.command import triage as explain
    from unwaive.commands.triage.waiving import waive

    if (apply or open_pr) and not links_in(bug or ""):
        raise UnwaiveError("a waiver needs its bug; add --bug URL")
    original = project.list_file.read(missing_ok=True)
    with options.proposing(project, open_pr) as proposer:
        result = explain(project, paths, platform, base)
        edited = waive(project, result, bug, groups, tests) if bug and (apply or proposer) else None
        if edited and result.added and proposer:
            title = project.titles.make(
                f"Waive {count(len({waiver.test for waiver in result.added}), 'failed test')}",
                "infra",
                bug,
            )
            account = "\n".join(map(edited.text_of, result.added))
            contents = {edited.path: edited.to_bytes()}
            proposer.propose_files(
                proposer.branch_for("unwaive/waive", bug), contents, title, render(result), account
            )
        if edited and result.added and apply:
            project.list_file.save(edited, original)
    if style == "json":
        output.say_json(_as_json(result) | {"pull_requests": proposer.opened if proposer else []})
    elif style == "markdown":
        output.say(render(result).rstrip())
    else:
        _say(project, result)


def _failure_json(failure: Failure) -> dict[str, Any]:
    return {
        "test": failure.test,
        "platform": failure.platform,
        "status": failure.status,
        "label": failure.label,
        "evidence": failure.evidence,
    }


def _as_json(result: Triage) -> dict[str, Any]:
    groups = [
        {
            "number": number,
            "label": group.label,
            "signature": group.signature,
            "message": group.message,
        }
        | {
            "evidence": group.evidence,
            "failures": list(map(_failure_json, group.failures)),
        }
        for number, group in enumerate(result.groups, 1)
    ]
    added = list(map(output.waiver_json, result.added))
    return {"cases": result.cases, "groups": groups, "added": added, "notes": result.notes}


def _say(project: Project, result: Triage) -> None:
    for number, group in enumerate(result.groups, 1):
        label = paint(
            group.label, "red" if group.label is FailureLabel.NEW else "yellow", bold=True
        )
        output.say(f"{number}. {label}: {paint(group.message)}")
        for failure in group.failures[:_MAX_SHOWN]:
            where = "" if failure.platform == UNNAMED else f" on {failure.platform}"
            output.say(f"    {paint(failure.test + where)}: {paint(failure.evidence, 'dim')}")
        if len(group.failures) > _MAX_SHOWN:
            output.say(f"    and {len(group.failures) - _MAX_SHOWN:,} more")
    output.say(headline(result))
    for waiver in result.added:
        output.say(paint(f"{display_path(project.list_path)}:{waiver.line}: added {waiver.name}"))
    for note in result.notes:
        output.say(paint(f"note: {note}"))
