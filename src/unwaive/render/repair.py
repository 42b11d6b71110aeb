"""The end of a repair, as text and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from unwaive.commands.repair.result import RepairResult
from unwaive.render.proposals import describe_repair
from unwaive.render.terminal import paint


def as_json(result: RepairResult, pull_requests: Sequence[str]) -> dict[str, Any]:
    return {
        "repaired": bool(result.branch),
        "branch": result.branch,
        "rejections": result.rejections,
        "title": result.title or None,
        "description": describe_repair(result) if result.branch else None,
        "pull_requests": pull_requests,
    }


def as_text(result: RepairResult) -> Iterator[str]:
    for rejection in result.rejections:
        yield paint(rejection)
    if result.branch:
        yield paint(f"The branch {result.branch} holds the repair:\n\n{result.title}\n")
        yield paint(describe_repair(result).rstrip())
    else:
        yield "Not repaired; the list was left alone."
