"""`review`."""

from pathlib import Path
from typing import Any

import click

from unwaive.cli import options, output
from unwaive.cli.changes import change_json
from unwaive.cli.plan import as_json as plan_json
from unwaive.commands.review import command as workflow
from unwaive.commands.review.result import RemovalProof, Review, ReviewFinding
from unwaive.project.project import Project
from unwaive.render.review import render
from unwaive.util import files
from unwaive.util.errors import UnwaiveError


@options.command("review", "--base origin/main --title '[None][test] Unwaive test_load'")
@options.text("--base", "REF", "The branch or commit that this change is against.")
@options.text("--title", "TEXT", "The pull request's title.")
@options.text("--body", "TEXT", "Its description.")
@click.option(
    "--body-file", type=options.PATH, metavar="FILE", help="Its description, from a file."
)
@options.flag(
    "--post", "Review a pull request on the forge, keep one comment up to date, and set a status."
)
@click.option(
    "--pr",
    type=int,
    metavar="N",
    help="With --post: its number. Default: that of the CI job's event.",
)
@options.formats("markdown")
@options.in_project
def review(
    project: Project,
    base: str | None,
    title: str | None,
    body: str | None,
    body_file: Path | None,
    post: bool,
    pr: int | None,
    style: str,
) -> int:
    """Review a change to the waivers: ready, needs follow-up, or blocked."""
    if post:
        result, text = _post(project, base, pr)
    elif base:
        result = workflow.review(
            project, base, title, files.read_text(body_file) if body_file else body
        )
        text = render(result)
    else:
        raise UnwaiveError("say what the change is against, with --base REF")
    if style == "json":
        output.say_json(as_json(result))
    else:
        output.say(text.rstrip())
    return result.verdict != "ready"


def _post(project: Project, base: str | None, number: int | None) -> tuple[Review, str]:
    from unwaive.bot.connection import connected, trusted
    from unwaive.bot.event import current_event
    from unwaive.bot.posting import post_review

    event = current_event()
    if not (number := number or (event.number if event else None)):
        raise UnwaiveError("say which pull request to review, with --pr N")
    project = trusted(project, base or (event.trusted_branch if event else None))
    with connected(project) as forge:
        return post_review(project, forge, forge.pull(number))


def _finding_json(finding: ReviewFinding) -> dict[str, Any]:
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "test": finding.test,
        "path": finding.path and files.display_path(finding.path),
        "line": finding.line,
        "lines": finding.lines,
    }


def _proof_json(proof: RemovalProof) -> dict[str, Any]:
    return {
        "test": proof.waiver.test,
        "scope": proof.waiver.scope,
        "platform": proof.platform,
        "state": proof.state,
        "evidence": proof.evidence,
        "passes_needed": proof.passes_needed,
        "gpu_seconds": proof.gpu_seconds,
    }


def as_json(result: Review) -> dict[str, Any]:
    return {
        "verdict": result.verdict,
        "findings": list(map(_finding_json, result.findings)),
        "changes": list(map(change_json, result.changes)),
        "evidence": list(map(_proof_json, result.proofs)),
        "plan": plan_json(result.plan),
        "related": [{"commit": commit.id, "subject": commit.subject} for commit in result.related],
        "reviewers": result.reviewers,
    }
