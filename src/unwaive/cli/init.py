"""`init`."""

import sys
import textwrap
from pathlib import Path

import click

from unwaive.cli import options, output
from unwaive.commands import merge
from unwaive.project.project import Project
from unwaive.util.files import display_path
from unwaive.util.git import Repository


@options.command("init", "--waivers ci/xfails.txt")
@options.flag("--merge-driver", "Also let git merge the list by entry, in this clone.")
@options.flag(
    "--workflows",
    "Also write GitHub Actions workflows for the review, the bot and a nightly sweep.",
)
@options.formats()
@options.waivers_option
@options.test_root_option
def init(
    waivers: Path | None, test_root: Path | None, merge_driver: bool, workflows: bool, style: str
) -> None:
    """Find the project's list and platforms, and write unwaive.toml."""
    from unwaive.commands.init import initialise, write_workflows

    setup = initialise(Path.cwd(), waivers, test_root)
    project = Project.find(Path.cwd(), waivers, test_root)
    setup.notes += _offer_driver(project, merge_driver, style == "text")
    setup.notes += write_workflows(project) if workflows else []
    if style == "json":
        output.say_json(
            {"path": display_path(setup.path), "written": setup.written, "notes": setup.notes}
        )
        return
    if setup.written:
        output.say(f"wrote {display_path(setup.path)}:\n{textwrap.indent(setup.text, '    ')}")
    for note in setup.notes:
        output.say(note)
    output.say(
        "Next, `unwaive check` finds lines that match nothing, and `unwaive sweep` those that can go."
    )


def _offer_driver(project: Project, is_wanted: bool, may_ask: bool) -> list[str]:
    if not is_wanted:
        if not Repository.around(project.list_path.parent) or merge.has_driver(project):
            return []
        question = "Let git merge the list by entry, so that it seldom conflicts?"
        if not (may_ask and sys.stdin.isatty() and sys.stdout.isatty() and click.confirm(question)):
            return [
                "`unwaive init --merge-driver` lets git merge the list by entry, so that it seldom conflicts"
            ]
    return [
        f"git now merges the list by entry; commit {display_path(merge.install_driver(project))}"
    ]
