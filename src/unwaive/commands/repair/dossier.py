"""All that a fixer is told."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from unwaive.commands.bisect.command import Question, bisect
from unwaive.commands.sweep.result import SweepResult
from unwaive.evidence.history import Ledger
from unwaive.execution.progress import Progress
from unwaive.inventory.ages import origins
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.proof.state import Standing, State
from unwaive.util.errors import UnwaiveError

_MOST_RESULTS = 30


def failures(result: SweepResult) -> list[tuple[str, str, Standing]]:
    """Test, platform and standing, where this sweep saw a failure."""
    return [
        (test, platform, standing)
        for finding in result.findings
        for platform, cases in finding.standings.items()
        for test, standing in cases.items()
        if standing.state in (State.FAILING, State.FLAKY) and platform in result.tried
    ]


def gather(
    project: Project, bug: str, first: SweepResult, question: Question, on_progress: Callable[[Progress], None]
) -> dict[str, object]:
    found = failures(first)
    with closing(Ledger(project)) as ledger:
        tests = [
            {
                "test": test,
                "platform": platform,
                "failure": standing.last.detail if standing.last else "",
                "results": [
                    {"commit": outcome.run.revision.commit, "status": outcome.status, "summary": outcome.summary}
                    for outcome in ledger.history(test, platform)[-_MOST_RESULTS:]
                ],
            }
            for test, platform, standing in found
        ]
    waivers = [
        {
            "name": waiver.name,
            "reason": waiver.reason,
            "added_by": origin.commit and origin.commit.id,
            "times_before": origin.times_before,
        }
        for waiver, origin in origins(project, [finding.waiver for finding in first.findings]).items()
    ]
    test, platform, standing = found[0]
    facts: dict[str, object] = {
        "bug": bug,
        "failure": standing.last and standing.last.summary,
        "tests": tests,
        "waivers": waivers,
    }
    try:
        culprit = bisect(
            project, replace(question, test=test, platform=question.platform or _named(platform)), on_progress
        )
    except UnwaiveError as error:
        return facts | {"culprit": None, "bisect": f"not done: {error}"}
    return facts | {"culprit": culprit.candidates, "bisect": culprit.description}


def _named(platform: str) -> str | None:
    return None if platform == UNNAMED else platform
