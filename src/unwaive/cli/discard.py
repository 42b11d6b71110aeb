"""`discard`."""

import time
from contextlib import suppress
from datetime import UTC, datetime

import click

from unwaive.cli import options, output
from unwaive.cli.output import Format
from unwaive.project.project import Project
from unwaive.settings.reading import parse_duration


def _parse_since(text: str) -> float:
    """A date or a time, in UTC unless it says otherwise; or else how long ago."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    with suppress(ValueError):
        return time.time() - parse_duration(text)
    raise ValueError(f"{text!r} is not a time; write it like 3d, 2026-05-01 or '2026-05-01 14:00'")


@options.command("discard", "--host node17 --since 3d")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@options.text("--host", "NAME", "Every stored run from this machine.")
@click.option(
    "--since",
    metavar="TIME",
    type=_parse_since,
    help="Only the host's runs from then on: such as 3d, or 2026-05-01 in UTC.",
)
@options.flag("--undo", "Let the runs count again.")
@options.formats()
@options.in_project
def command(
    project: Project,
    runs: tuple[str, ...],
    host: str | None,
    since: float | None,
    undo: bool,
    style: Format,
) -> None:
    """Set aside the runs of a bad machine, with their passes and their failures.

    RUN is an id that `unwaive results` shows, or the start of one.
    """
    from unwaive.commands.discard import DiscardRequest, discard
    from unwaive.render import discard as render

    if bool(runs) == bool(host):
        raise click.UsageError("give either the ids of runs or --host")
    if since is not None and not host:
        raise click.UsageError("--since needs --host")
    result = discard(project, DiscardRequest(prefixes=runs, host=host, since=since, undo=undo))
    if style is Format.JSON:
        output.say_json(render.as_json(result))
    else:
        output.say_lines(render.as_text(result))
    output.tell_all("warning", result.troubles)
