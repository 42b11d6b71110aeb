"""`bot`."""

from pathlib import Path

import click

from unwaive.cli import options, output
from unwaive.matrix.requests import labels_for
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import count, join_truncated


@options.command("bot", """--explain '/bot run --gpu-type "H100"'""")
@click.option("--event", type=options.PATH, metavar="FILE", help="Handle this comment event.")
@options.text(
    "--explain", "COMMENT", "Instead, show what a comment would do. This needs no network."
)
@options.text("--base", "REF", "With --explain: take the change since REF into account.")
@options.text("--platform", "NAME", "The platform that this machine is.")
@options.formats()
@options.in_project
def bot(
    project: Project,
    event: Path | None,
    explain: str | None,
    base: str | None,
    platform: str | None,
    style: str,
) -> int:
    """Obey a /bot comment on a pull request."""
    if (event is None) == (explain is None):
        raise UnwaiveError("give either --event FILE or --explain COMMENT")
    if event is None:
        _explain(project, explain or "", base, style)
        return 0
    from unwaive.bot.event import read_event
    from unwaive.bot.handling import handle

    handled = handle(project, read_event(event), platform)
    if style == "json":
        output.say_json({"status": handled.status, "message": handled.message})
    else:
        output.say(
            output.paint(
                f"ignored: {handled.message}" if handled.status == "IGNORED" else handled.message
            )
        )
    return handled.status not in ("SUCCESS", "IGNORED", "ABORTED")


def _explain(project: Project, comment: str, base: str | None, style: str) -> None:
    from unwaive.bot import grammar, selection, verifying

    command = grammar.parse(comment, project)
    stages, labels, _ = (
        selection.select(project, command, base)
        if command.verb == "run"
        else selection.StageChoice([], [])
    )
    if command.verb == "verify" and base:
        stages = verifying.stages_for(project, verifying.lacking(verifying.proofs(project, base)))
        labels = labels_for(stages, project.settings.bot)
    if style == "json":
        found = {
            "stages": [stage.as_json() for stage in stages],
            "partial": command.is_partial,
            "labels_needed": labels,
        }
        output.say_json({"command": command.verb, **found, "flags": command.passed_on})
        return
    if command.verb == "help":
        output.say(grammar.manual(project).rstrip())
        return
    for stage in stages:
        output.say(output.paint(stage.name))
    check = "leaves the merge check alone" if command.is_partial else "sets the merge check"
    output.say(
        f"{command.verb}: {count(len(stages), 'stage')}; it {check}"
        + f"; it needs {join_truncated(labels)}" * bool(labels)
    )
