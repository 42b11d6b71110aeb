"""All that a fixer is told."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from unwaive.commands.bisect.command import BisectRequest, bisect
from unwaive.commands.sweep.result import SweepResult
from unwaive.evidence.history import ResultHistory
from unwaive.execution.progress import Progress
from unwaive.inventory.ages import origins
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.proof.state import ProofState, State
from unwaive.util.errors import UnwaiveError

_MAX_RESULTS = 30


def failures(result: SweepResult) -> list[tuple[str, str, ProofState]]:
    """Test, platform and standing, where this sweep saw a failure."""
    return [
        (test, platform, proof_state)
        for judgement in result.judgements
        for platform, cases in judgement.proof_states.items()
        for test, proof_state in cases.items()
        if proof_state.state in (State.FAILING, State.FLAKY) and platform in result.tried
    ]


def gather(
    project: Project,
    bug: str,
    first: SweepResult,
    question: BisectRequest,
    on_progress: Callable[[Progress], None],
) -> dict[str, object]:
    found = failures(first)
    with closing(ResultHistory(project)) as evidence:
        tests = [
            {
                "test": test,
                "platform": platform,
                "failure": proof_state.last.detail if proof_state.last else "",
                "results": [
                    {
                        "commit": outcome.run.revision.commit,
                        "status": outcome.status,
                        "summary": outcome.summary,
                    }
                    for outcome in evidence.history(test, platform)[-_MAX_RESULTS:]
                ],
            }
            for test, platform, proof_state in found
        ]
    waivers = [
        {
            "name": waiver.name,
            "reason": waiver.reason,
            "added_by": origin.commit and origin.commit.id,
            "times_before": origin.times_before,
        }
        for waiver, origin in origins(
            project, [judgement.waiver for judgement in first.judgements]
        ).items()
    ]
    test, platform, proof_state = found[0]
    facts: dict[str, object] = {
        "bug": bug,
        "failure": proof_state.last and proof_state.last.summary,
        "tests": tests,
        "waivers": waivers,
    }
    try:
        culprit = bisect(
            project,
            replace(question, test=test, platform=question.platform or _named(platform)),
            on_progress,
        )
    except UnwaiveError as error:
        return facts | {"culprit": None, "bisect": f"not done: {error}"}
    return facts | {"culprit": culprit.candidates, "bisect": culprit.description}


def _named(platform: str) -> str | None:
    return None if platform == UNNAMED else platform
