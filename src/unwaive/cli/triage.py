"""`triage`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.commands.triage.result import Triage
from unwaive.lists.edit import ListEdit
from unwaive.lists.links import links_in
from unwaive.project.project import Project
from unwaive.render.triage import as_json, as_text, render
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import count

if TYPE_CHECKING:
    from unwaive.bot.proposing import Proposer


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
@options.formats(Format.MARKDOWN)
@options.in_project
def command(
    project: Project,
    paths: tuple[Path, ...],
    platform: str | None,
    base: str | None,
    apply: bool,
    open_pr: bool,
    bug: str | None,
    groups: tuple[int, ...],
    tests: tuple[str, ...],
    style: Format,
) -> None:
    """Explain a failed run: its failures by cause, and which of them are new."""
    from unwaive.commands.triage.command import triage
    from unwaive.commands.triage.waiving import waive

    should_waive = apply or open_pr
    if should_waive and not links_in(bug or ""):
        raise UnwaiveError("a waiver needs its bug; add --bug URL")
    with options.proposing(project, open_pr) as proposer:
        result = triage(project, paths, platform, base)
        if should_waive and bug:
            edits = waive(project, result, bug, groups, tests)
            if result.added and proposer:
                _propose(project, proposer, result, edits, bug)
            if result.added and apply:
                project.lists.save(edits)
    if style is Format.JSON:
        pull_requests = proposer.opened if proposer else []
        output.say_json(as_json(result, pull_requests))
    elif style is Format.MARKDOWN:
        output.say(render(result).rstrip())
    else:
        output.say_lines(as_text(result))


def _propose(
    project: Project, proposer: "Proposer", result: Triage, edits: list[ListEdit], bug: str
) -> None:
    """Opens the pull request that adds the new waivers."""
    tests = {waiver.test for waiver in result.added}
    title = project.titles.make(f"Waive {count(len(tests), 'failed test')}", "infra", bug)
    edited = {edit.new.path: edit.new for edit in edits}
    new_lines = "\n".join(edited[waiver.path].text_of(waiver) for waiver in result.added)
    contents = {path: document.to_bytes() for path, document in edited.items()}
    branch = proposer.branch_for("unwaive/waive", bug)
    proposer.propose_files(branch, contents, title, render(result), new_lines)
