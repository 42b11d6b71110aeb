"""Holds a plan against the failures of a full run."""

from collections.abc import Iterable
from typing import NamedTuple

from unwaive.project.project import Project
from unwaive.selection.covering import Selection
from unwaive.selection.plan import Plan


class Failure(NamedTuple):
    """A test that failed on a platform."""

    test: str
    platform: str


class Audit(NamedTuple):
    """The failures of a full run, by whether the plan runs them there."""

    caught: list[Failure]
    missed: list[Failure]


def audit(project: Project, plan: Plan, failures: Iterable[Failure]) -> Audit:
    result = Audit(caught=[], missed=[])
    names_by_platform: dict[str, list[str]] = {}
    for family, stage in {stage.family: stage for stage in plan.stages}.items():
        names = plan.tests_of(family)
        if names is None:
            names = [placement.entry.test for placement in project.matrix.entries_of(stage)]
        names_by_platform.setdefault(stage.platform, []).extend(names)
    selections = {
        platform: Selection(names, project.tests) for platform, names in names_by_platform.items()
    }
    for failure in failures:
        selection = selections.get(failure.platform)
        is_caught = selection and selection.runs_any_of(failure.test)
        (result.caught if is_caught else result.missed).append(failure)
    return result
