"""Where a test runs, and where it is waived."""

from typing import NamedTuple

from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Waiver
from unwaive.matrix.stages import Stage
from unwaive.matrix.table import Placement
from unwaive.project.project import Project


class StageRun(NamedTuple):
    placement: Placement
    stage: Stage
    waiver: Waiver | None


def placements_of(project: Project, test: str) -> list[Placement]:
    """By its id, or by an entry that runs it; failing that, by words that an entry contains."""
    matrix = project.matrix
    is_path = project.tree.names(project.tests.file_of(test)) is not None or ".py" in test
    return (matrix.known_placements(test) if is_path or " " in test else []) or matrix.containing(
        test
    )


def runs_of(project: Project, waivers: Waivers, placements: list[Placement]) -> list[StageRun]:
    matrix, matcher = project.matrix, waivers.list_matcher
    platforms = {stage.name: matrix.platform_of(stage) for stage in matrix.stages}
    return [
        StageRun(
            placement, stage, matrix.waiver_of(placement, matcher, platforms[stage.name].in_scope)
        )
        for placement in placements
        for stage in placement.stages
    ]
