"""All that a fixer is told."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from unwaive.commands.bisect.command import BisectRequest, bisect
from unwaive.commands.sweep.result import SweepResult
from unwaive.evidence.history import ResultHistory, open_history
from unwaive.execution.progress import Progress
from unwaive.history import Origin
from unwaive.lists.waiver import Waiver
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.proof.state import State
from unwaive.results.outcome import Outcome
from unwaive.util.errors import UnwaiveError

_MAX_RESULTS = 30


class FailingCase(NamedTuple):
    """A test that failed on a platform, and its latest outcome there."""

    test: str
    platform: str
    last: Outcome | None


@dataclass(frozen=True)
class Dossier:
    """What is known of a bug before any attempt to fix it."""

    bug: str
    failure: str | None  # the summary of the first failing test's outcome
    tests: list[dict[str, object]]
    waivers: list[dict[str, object]]
    culprit: list[str] | None  # the candidates for the first bad revision
    bisection: str  # what it found, or why it was not done

    def as_json(self, earlier_attempts: Sequence[str]) -> dict[str, object]:
        """The form that fixers read, so these keys must stay."""
        return {
            "bug": self.bug,
            "failure": self.failure,
            "tests": self.tests,
            "waivers": self.waivers,
            "culprit": self.culprit,
            "bisect": self.bisection,
            "earlier_attempts": earlier_attempts,
        }


def failing_cases(result: SweepResult) -> list[FailingCase]:
    """The failing and flaky tests, on the platforms that this sweep tried."""
    failing = []
    for judgement in result.judgements:
        for platform, cases in judgement.proof_states.items():
            for test, proof_state in cases.items():
                if platform in result.tried and proof_state.state in (State.FAILING, State.FLAKY):
                    failing.append(FailingCase(test, platform, proof_state.last))
    return failing


def gather_dossier(
    project: Project,
    bug: str,
    reproduction: SweepResult,
    ages: Mapping[Waiver, Origin],
    request: BisectRequest,
    on_progress: Callable[[Progress], None],
) -> Dossier:
    """Gathers the facts about a sweep's failures, and bisects the first of them."""
    cases = failing_cases(reproduction)
    with open_history(project) as history:
        tests = [_test_json(case, history) for case in cases]
    waivers = _waivers_json(ages)

    first = cases[0]
    request = replace(request, test=first.test)
    if not request.platform and first.platform != UNNAMED:
        request = replace(request, platform=first.platform)
    try:
        culprit = bisect(project, request, on_progress)
    except UnwaiveError as error:
        candidates = None
        bisection = f"not done: {error}"
    else:
        candidates = culprit.candidates
        bisection = culprit.description
    return Dossier(
        bug=bug,
        failure=first.last.summary if first.last else None,
        tests=tests,
        waivers=waivers,
        culprit=candidates,
        bisection=bisection,
    )


def _test_json(case: FailingCase, history: ResultHistory) -> dict[str, object]:
    recent = history.history(case.test, case.platform)[-_MAX_RESULTS:]
    return {
        "test": case.test,
        "platform": case.platform,
        "failure": case.last.detail if case.last else "",
        "results": [_outcome_json(outcome) for outcome in recent],
    }


def _outcome_json(outcome: Outcome) -> dict[str, object]:
    return {
        "commit": outcome.run.revision.commit,
        "status": outcome.status,
        "summary": outcome.summary,
    }


def _waivers_json(ages: Mapping[Waiver, Origin]) -> list[dict[str, object]]:
    return [
        {
            "name": waiver.name,
            "reason": waiver.reason,
            "added_by": origin.commit.id if origin.commit else None,
            "times_before": origin.times_before,
        }
        for waiver, origin in ages.items()
    ]
