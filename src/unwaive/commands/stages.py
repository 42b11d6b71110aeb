"""The stages that run a test, and the tests that a stage runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from unwaive.inventory.load import load_waivers
from unwaive.inventory.placements import StageRun, placements_of, runs_of
from unwaive.matrix.stages import Stage
from unwaive.matrix.table import Placement
from unwaive.project.project import Project


@dataclass(frozen=True)
class FoundStages:
    """Where some tests are listed."""

    stages: list[Stage]
    placements: list[Placement]
    runs: dict[str, list[StageRun]]  # by the stage's name

    def runs_in(self, stage: Stage) -> list[StageRun]:
        return self.runs.get(stage.name, [])


@dataclass(frozen=True)
class StageContents:
    """What some stages list."""

    stages: list[Stage]
    runs: list[StageRun]  # once for each family, as its shards share their entries


def find_stages(project: Project, tests: Sequence[str]) -> FoundStages:
    """The stages that list any of these tests. With no test, all stages."""
    stages = list(project.matrix.stages)
    placements = []
    for test in tests:
        placements += placements_of(project, test)
    runs = defaultdict(list)
    for run in runs_of(project, load_waivers(project, missing_ok=True), placements):
        runs[run.stage.name].append(run)
    if tests:
        stages = [stage for stage in stages if stage.name in runs]
    return FoundStages(stages, placements, runs)


def contents_of(project: Project, names: Sequence[str]) -> StageContents:
    """The entries of the stages with these names."""
    matrix = project.matrix
    stages = [stage for name in names for stage in matrix.named(name)]
    one_of_each_family = {stage.family: stage for stage in stages}
    placements = []
    for stage in one_of_each_family.values():
        for placement in matrix.entries_of(stage):
            placements.append(placement._replace(stages=[stage]))
    waivers = load_waivers(project, missing_ok=True)
    return StageContents(stages, runs_of(project, waivers, placements))
