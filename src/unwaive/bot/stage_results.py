"""What running some stages gave, whoever ran them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from unwaive.bot.states import StageResult, StageState
from unwaive.commands.triage.observations import Observation
from unwaive.results.outcome import Status


@dataclass
class Executed:
    """The result of each stage by its name, and what was seen of their tests."""

    results: dict[str, StageResult] = field(default_factory=dict)
    observations: list[Observation] = field(default_factory=list)


def judge_stage(observations: Sequence[Observation]) -> StageResult:
    """A stage's result, from its tests. One that passed at any attempt has passed."""
    passed = {seen.test for seen in observations if seen.has_passed}
    statuses = {seen.status for seen in observations if seen.test not in passed}
    troubles = statuses - {Status.XFAILED, Status.SKIPPED}
    if troubles - {Status.INFRASTRUCTURE, Status.STOPPED}:
        return StageResult(StageState.FAILED)
    if troubles:
        return StageResult.incomplete("it was cut short by the infrastructure")
    return StageResult(StageState.PASSED)
