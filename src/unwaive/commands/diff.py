"""What changed between two versions of the waivers."""

from collections.abc import Sequence
from typing import NamedTuple

from unwaive.inventory.comparison import ComparedChange, Comparison
from unwaive.inventory.versions import read_versions
from unwaive.project.project import Project
from unwaive.util.diagnostics import Diagnostic


class DiffResult(NamedTuple):
    """The changes, each with its effect."""

    changes: list[ComparedChange]
    problems: Sequence[Diagnostic]  # the bad lines of the new list
    notes: list[str]  # on the list's place and its settings


def diff(project: Project, old: str, new: str | None) -> DiffResult:
    """Compares two files or revisions. With None, the new version is the present one."""
    comparison = Comparison(*read_versions(project, old, new))
    problems = comparison.after.waivers.problems
    return DiffResult(comparison.changes, problems, comparison.notes)
