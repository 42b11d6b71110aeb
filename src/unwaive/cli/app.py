"""The commands, grouped by task."""

from collections.abc import Callable
from typing import Annotated

import typer

from unwaive import __version__
from unwaive.cli import checking, editing, init, reading, sweep

app = typer.Typer(
    help="Apply a list of waived tests, keep it true, and prove which waivers can go.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)

_GROUPS: dict[str, dict[str, Callable[..., None]]] = {
    "Get started": {"init": init.init},
    "Read the list": {"list": reading.list_waivers, "why": reading.why},
    "Change the list": {"add": editing.add, "remove": editing.remove},
    "Keep it true": {"check": checking.check, "fmt": checking.fmt},
    "Prove that waivers can go": {"sweep": sweep.sweep},
}
for panel, commands in _GROUPS.items():
    for name, command in commands.items():
        app.command(name, rich_help_panel=panel)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"unwaive {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass
