"""`review`."""

from pathlib import Path
from typing import Any

import click

from unwaive import files
from unwaive.cli import options, output
from unwaive.cli.changes import change_json
from unwaive.cli.plan import as_json as plan_json
from unwaive.project import Project
from unwaive.report.review import render
from unwaive.workflows import review as workflow
from unwaive.workflows.review.result import Review


@options.command("review", "--base origin/main --title '[None][test] Unwaive test_load'")
@options.text("--base", "REF", "The branch or commit that this change is against.", required=True)
@options.text("--title", "TEXT", "The pull request's title.")
@options.text("--body", "TEXT", "Its description.")
@click.option("--body-file", type=options.PATH, metavar="FILE", help="Its description, from a file.")
@options.formats("markdown")
@options.in_project
def review(project: Project, base: str, title: str | None, body: str | None, body_file: Path | None, style: str) -> int:
    """Review a change to the waivers: ready, needs follow-up, or blocked."""
    result = workflow.review(project, base, title, files.read_text(body_file) if body_file else body)
    if style == "json":
        output.say_json(as_json(result))
    else:
        output.say(render(result).rstrip())
    return result.verdict != "ready"


def as_json(result: Review) -> dict[str, Any]:
    return {
        "verdict": result.verdict,
        "findings": [
            remark._asdict() | {"path": remark.path and files.shown(remark.path)} for remark in result.remarks
        ],
        "changes": list(map(change_json, result.changes)),
        "evidence": [
            {"test": proof.waiver.test, "scope": proof.waiver.scope}
            | {name: value for name, value in proof._asdict().items() if name != "waiver"}
            for proof in result.proofs
        ],
        "plan": plan_json(result.plan),
        "related": [{"commit": commit.id, "subject": commit.subject} for commit in result.related],
        "reviewers": result.reviewers,
    }
