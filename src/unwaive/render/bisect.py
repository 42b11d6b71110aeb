"""The end of a bisection, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from unwaive.commands.bisect.command import Culprit
from unwaive.render.terminal import paint

_REVISION_LENGTH = 12


def as_json(culprit: Culprit, test: str) -> dict[str, Any]:
    candidates = culprit.candidates
    return {
        "test": test,
        "first_bad": candidates[0] if len(candidates) == 1 else None,
        "platform": culprit.platform,
        "candidates": candidates,
        "last_good": culprit.last_good,
        "description": culprit.description,
        "certainty": culprit.certainty,
        "failure_rate": culprit.failure_rate,
        "failure": culprit.failure,
        "runs": culprit.runs,
        "revisions": culprit.revisions,
        "skipped": culprit.skipped,
    }


def as_text(culprit: Culprit) -> Iterator[str]:
    for revision, reason in culprit.skipped.items():
        first_line = reason.splitlines()[0]
        yield paint(f"stepped over {revision[:_REVISION_LENGTH]}: {first_line}")
    yield paint(culprit)
