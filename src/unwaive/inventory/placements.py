"""Where a test runs, and where it is waived."""

from typing import NamedTuple

from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Waiver
from unwaive.matrix.stages import Stage
from unwaive.matrix.table import Placement
from unwaive.project.project import Project


class StageRun(NamedTuple):
    """One stage that lists a test, and the waiver that applies to it there."""

    placement: Placement
    stage: Stage
    waiver: Waiver | None


def placements_of(project: Project, test: str) -> list[Placement]:
    """Finds a test by its id or by an entry that runs it; failing that, by words in an entry."""
    is_folder = project.tree.names(project.tests.file_of(test)) is not None
    may_be_entry = is_folder or ".py" in test or " " in test
    if may_be_entry and (placements := project.matrix.known_placements(test)):
        return placements
    return project.matrix.containing(test)


def runs_of(project: Project, waivers: Waivers, placements: list[Placement]) -> list[StageRun]:
    """Each stage of each placement, with the list applied."""
    matrix = project.matrix
    matcher = waivers.list_matcher
    platforms = {stage.name: matrix.platform_of(stage) for stage in matrix.stages}
    runs = []
    for placement in placements:
        for stage in placement.stages:
            waiver = matrix.waiver_of(placement, matcher, platforms[stage.name].in_scope)
            runs.append(StageRun(placement, stage, waiver))
    return runs
