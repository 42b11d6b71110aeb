"""A review as one comment that is kept up to date, and a commit status."""

from contextlib import chdir

from unwaive.bot.connection import fetch_pull
from unwaive.commands.review.command import review
from unwaive.commands.review.result import Review, ReviewVerdict
from unwaive.execution.scratch import scratch
from unwaive.hosts.forge import Forge, PullRequest
from unwaive.project.project import Project
from unwaive.render.review import render

CONTEXT = "unwaive/review"
_MARK = "<!-- unwaive:review -->"
_STATES = {
    ReviewVerdict.READY: "success",
    ReviewVerdict.NEEDS_FOLLOW_UP: "pending",
    ReviewVerdict.BLOCKED: "failure",
}


def post_review(project: Project, forge: Forge, pull: PullRequest) -> tuple[Review, str]:
    """The pull request's files are read, and never run."""
    project, tip = fetch_pull(project, forge, pull)
    with (
        scratch(project, pull.head, with_links=False) as copy,
        chdir(copy.top),
    ):  # Paths are shown from there.
        result = review(copy.project, tip, pull.title, pull.body)
        text = render(result)
    body = f"{_MARK}\n{text}\nCommit: {pull.head[:7]}"
    earlier = forge.own_comments(pull.number, _MARK)
    # A slow review of an older commit must not replace that of a newer one.
    if forge.pull(pull.number).head == pull.head:
        if earlier and earlier[0].body != body:
            forge.edit_comment(earlier[0].id, body)
        elif not earlier and (result.changes or result.findings):
            forge.comment(pull.number, body)
    forge.set_status(pull.head, CONTEXT, _STATES[result.verdict], result.verdict)
    return result, text
