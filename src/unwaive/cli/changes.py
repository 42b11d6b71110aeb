"""`diff` and `merge`."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click

from unwaive.cli import options, output
from unwaive.commands import merge as merging
from unwaive.inventory import comparison
from unwaive.lists.changes import ChangeKind
from unwaive.project.project import Project
from unwaive.settings.schema import Settings
from unwaive.util import files
from unwaive.util.errors import UnwaiveError

_COLOURS = {
    ChangeKind.REMOVED: "green",
    ChangeKind.NARROWED: "green",
    ChangeKind.ADDED: "red",
    ChangeKind.WIDENED: "red",
}


@options.command("diff", "origin/main")
@click.argument("old", default="HEAD")
@click.argument("new", required=False)
@options.formats()
@options.in_project
def diff(project: Project, old: str, new: str | None, style: str) -> None:
    """Show which waivers changed, and which tests start or stop running.

    OLD and NEW are files or git revisions. By default OLD is HEAD, and NEW the list as it is now.
    """
    versions = comparison.read_versions(project, old, new)
    for problem in versions[1].list_file.problems:
        output.tell_problem(problem)
    found = comparison.compare(project, *versions)
    if style == "json":
        output.say_json({"changes": list(map(change_json, found))})
        return
    for each in found:
        kind = each.change.kind
        label = output.paint(f"{kind:14}", _COLOURS.get(kind, "yellow"), bold=True)
        output.say(f"{label}  {output.paint(each.change.waiver.name)}")
        output.say(" " * 16 + output.paint(each.outcome, "dim"))
    tally = Counter(each.change.kind for each in found)
    output.say(
        ", ".join(f"{number} {kind}" for kind, number in tally.items()) or "no waiver changed"
    )


def change_json(compared: comparison.ComparedChange) -> dict[str, Any]:
    change, effect = compared
    return {
        "kind": change.kind,
        "test": change.waiver.test,
        "scope": change.waiver.scope,
        "old": list(map(output.waiver_json, change.old)),
        "new": list(map(output.waiver_json, change.new)),
        "effect": "none"
        if not effect or effect.is_none
        else "starts"
        if effect.starts
        else "stops",
        "platforms": effect.platforms if effect else [],
        "covered_by": [other.line for other in effect.others] if effect else [],
        "message": compared.outcome,
    }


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
    help="With --target: where to write it.",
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
def merge(
    paths: tuple[Path, ...],
    target: str | None,
    destination: Path | None,
    marker_size: int,
    waivers: Path | None,
    test_root: Path | None,
) -> int:
    """Merge lists by entry, as git's merge driver. The result goes to OURS."""
    if len(paths) != (0 if target else 3):
        raise UnwaiveError("give the three files BASE OURS THEIRS, or --target REF")
    if target:
        data = merging.list_for_run(Project.find(Path.cwd(), waivers, test_root), target).to_bytes()
        if destination:
            files.overwrite(destination, data)
        else:
            sys.stdout.buffer.write(data)
        return 0
    # The settings are not read: in the middle of a merge they may be in conflict themselves.
    conflicts = merging.merge_files(
        Project.at(Path.cwd(), Settings()),
        paths[0],
        paths[1],
        paths[2],
        marker_size,
    )
    for name in conflicts:
        output.tell(
            "error", f"the two sides disagree about {name}; keep one, between the conflict markers"
        )
    return bool(conflicts)
