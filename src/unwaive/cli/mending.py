"""`bisect` and `repair`."""

from typing import Any

import click

from unwaive.cli import options, output
from unwaive.cli.progress import showing_progress
from unwaive.commands.edit import read_name
from unwaive.project.project import Project


def _question(function: options.Command) -> options.Command:
    for option in (
        options.duration("--budget", "TIME", "Give up after this long."),
        options.duration("--timeout", "SECONDS", "The limit for one attempt of one test."),
        options.text(
            "--versions", "A,B,C", "With --package: those in between, if pip cannot list them."
        ),
        options.text(
            "--package", "NAME", "Bisect the versions of this dependency, instead of commits."
        ),
        options.text("--bad", "REF", "Where it fails. Default: from the store, or HEAD."),
        options.text("--good", "REF", "Where it passed. Default: from the store."),
        options.text(
            "--platform", "NAME", "The platform that this machine is, or the runner to use."
        ),
    ):
        function = option(function)
    return function


def _asked(test: str, versions: str | None, **wishes: Any) -> Any:
    from unwaive.commands.bisect.command import BisectRequest

    listed = [name.strip() for name in (versions or "").split(",") if name.strip()]
    return BisectRequest(
        test, versions=listed, pytest_arguments=options.pytest_arguments(), **wishes
    )


@options.command("bisect", "tests/test_io.py::test_load --package kernels --good 0.6.6 --bad 0.6.9")
@click.argument("test", metavar="TEST [-- PYTEST_ARGS]")
@_question
@options.formats()
@options.in_project
def bisect(project: Project, test: str, platform: str | None, style: str, **wishes: Any) -> None:
    """Find the commit, or the version of a dependency, that made a test fail."""
    from unwaive.commands.bisect import command as workflow

    test, platform = read_name(test, platform)
    with showing_progress() as progress:
        culprit = workflow.bisect(project, _asked(test, platform=platform, **wishes), progress)
    if style == "json":
        only = culprit.candidates[0] if len(culprit.candidates) == 1 else None
        output.say_json(
            {
                "test": test,
                "first_bad": only,
                "platform": culprit.platform,
                "candidates": culprit.candidates,
                "last_good": culprit.last_good,
                "description": culprit.description,
                "certainty": culprit.certainty,
                "failure_rate": culprit.failure_rate,
                "failure": culprit.failure,
                "runs": culprit.runs,
                "revisions": culprit.revisions,
                "skipped": culprit.skipped,
            }
        )
        return
    for revision, why in culprit.skipped.items():
        output.say(output.paint(f"stepped over {revision[:12]}: {why.splitlines()[0]}"))
    output.say(output.paint(culprit))


@options.command("repair", "https://example.com/bug/7 --platform H100")
@click.argument("bug", metavar="BUG [-- PYTEST_ARGS]")
@options.flag("--apply", "Also move the current branch forward to the repair.")
@options.open_pr
@_question
@options.formats()
@options.in_project
def repair(
    project: Project, bug: str, apply: bool, open_pr: bool, style: str, **wishes: Any
) -> int:
    """Let your fixer mend a waived test, prove the result, and leave a branch."""
    from unwaive.commands.repair import command as workflow
    from unwaive.render.proposals import describe_repair

    with options.proposing(project, open_pr) as proposer, showing_progress() as progress:
        result = workflow.repair(project, bug, _asked("", **wishes), progress)
        description = describe_repair(result) if result.branch else None
        if proposer and result.branch and description:
            commit = project.repository.commit_of(result.branch)
            proposer.propose(
                proposer.branch_for("unwaive/repair", result.bug), commit, result.title, description
            )
    if result.branch and apply:
        project.repository.run("merge", "--quiet", "--ff-only", result.branch)
    if style == "json":
        outcome = {
            "repaired": bool(result.branch),
            "branch": result.branch,
            "rejections": result.rejections,
        }
        output.say_json(
            outcome
            | {
                "title": result.title or None,
                "description": description,
                "pull_requests": proposer.opened if proposer else [],
            }
        )
    else:
        for why in result.rejections:
            output.say(output.paint(why))
        done = f"The branch {result.branch} holds the repair:\n\n{result.title}\n\n{description}"
        output.say(
            output.paint(
                done.rstrip() if result.branch else "Not repaired; the list was left alone."
            )
        )
    return not result.branch
