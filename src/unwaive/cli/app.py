"""The commands, grouped by task. Only the one that runs is imported."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from unwaive import __version__
from unwaive.util.words import did_you_mean

# Each command, and the module that holds it.
_GROUPS = {
    "Get started": {"init": "init"},
    "Read the list": {"list": "list", "why": "why", "report": "report"},
    "Change the list": {"add": "editing", "remove": "editing", "import": "editing"},
    "Keep it true": {"check": "checking", "fmt": "checking"},
    "Review a change": {"diff": "changes", "review": "review", "merge": "changes", "bot": "bot"},
    "Know what runs where": {"stages": "stages", "plan": "plan"},
    "Prove that waivers can go": {"sweep": "sweep", "ingest": "results", "prune": "results"},
    "From a red pipeline to a fix": {"triage": "triage", "bisect": "mending", "repair": "mending"},
}
_MODULES = {name: module for group in _GROUPS.values() for name, module in group.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if not (ctx.resilient_parsing or cmd_name.startswith("-")):
                ctx.fail(f"there is no command {cmd_name}{did_you_mean(cmd_name, _MODULES)}")
            return None
        members = vars(import_module(f"unwaive.cli.{_MODULES[cmd_name]}")).values()
        return next(
            member
            for member in members
            if isinstance(member, click.Command) and member.name == cmd_name
        )

    def invoke(self, ctx: click.Context) -> Any:
        """A reader such as `head` may leave early. Click would exit 1, which here means findings."""
        try:
            status = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        return status

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in _GROUPS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in group))
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{each.name:7}", each.get_short_help_str(200)) for each in commands]
                )


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog="`unwaive COMMAND --help` gives a command's flags and an example.",
)
@click.version_option(__version__, message="unwaive %(version)s")
def app() -> None:
    """Apply a list of waived tests, keep it true, and prove which waivers can go."""
