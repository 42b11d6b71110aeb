"""What changed between two versions of the waivers."""

from collections.abc import Sequence
from typing import NamedTuple

from unwaive.inventory.comparison import ComparedChange, compare, read_versions
from unwaive.project.project import Project
from unwaive.util.diagnostics import Diagnostic


class DiffResult(NamedTuple):
    """The changes, each with its effect."""

    changes: list[ComparedChange]
    problems: Sequence[Diagnostic]  # the bad lines of the new list


def diff(project: Project, old: str, new: str | None) -> DiffResult:
    """Compares two files or revisions. With None, the new version is the present one."""
    before, after = read_versions(project, old, new)
    return DiffResult(compare(project, before, after), after.list_file.problems)
