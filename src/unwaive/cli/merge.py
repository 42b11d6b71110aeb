"""`merge`."""

import os
import sys
from pathlib import Path

import click

from unwaive.cli import options, output
from unwaive.commands.merge import lists_for_run, merge_files
from unwaive.project.project import Project
from unwaive.settings.schema import Settings
from unwaive.util import files
from unwaive.util.errors import UnwaiveError


@options.command("merge", "--target origin/main --output /tmp/waives.txt")
@click.argument("paths", nargs=-1, type=options.PATH, metavar="[BASE OURS THEIRS]")
@options.text(
    "--target",
    "REF",
    "Instead, give the list that a run of this branch should use, with REF's changes.",
)
@click.option(
    "--output",
    "destination",
    type=options.PATH,
    metavar="FILE",
    help="With --target: where to write it; for several lists, a folder.",
)
@click.option(
    "--marker-size",
    type=click.IntRange(1, 200),
    default=7,
    metavar="N",
    help="The width of conflict markers.",
)
@options.waivers_option
@options.test_root_option
def command(
    paths: tuple[Path, ...],
    target: str | None,
    destination: Path | None,
    marker_size: int,
    waivers: tuple[Path, ...],
    test_root: Path | None,
) -> int:
    """Merge lists by entry, as git's merge driver. The result goes to OURS."""
    if target and not paths:
        project = Project.find(Path.cwd(), waivers, test_root)
        _write(lists_for_run(project, target), destination, project.root)
        return 0
    if target or len(paths) != 3:
        raise UnwaiveError("give the three files BASE OURS THEIRS, or --target REF")
    base, ours, theirs = paths
    # The settings are not read: in the middle of a merge they may be in conflict themselves.
    project = Project.at(Path.cwd(), Settings())
    conflicts = merge_files(project, base, ours, theirs, marker_size)
    for name in conflicts:
        output.tell(
            "error", f"the two sides disagree about {name}; keep one, between the conflict markers"
        )
    return 1 if conflicts else 0


def _write(lists: dict[Path, bytes], destination: Path | None, root: Path) -> None:
    """Several lists go to their own places below a folder."""
    if len(lists) == 1:
        [data] = lists.values()
        if destination:
            files.overwrite(destination, data)
        else:
            sys.stdout.buffer.write(data)
        return
    if not destination:
        raise UnwaiveError("there are several lists; give --output a folder to write them to")
    top = Path(os.path.commonpath([root, *lists]))
    for path, data in lists.items():
        files.overwrite(destination / path.relative_to(top), data)
