"""The one loader of waivers."""

from collections.abc import Iterable
from pathlib import Path

from unwaive.inventory.marks import marks_of
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path


def load_waivers(
    project: Project, *, missing_ok: bool = False, marks_in: Iterable[Path] | None = None
) -> Waivers:
    """Every waiver in force: the lines of the list and, where they count, the marks in the code.

    With `missing_ok`, a project that has no list is no error. `marks_in` spares reading the
    other files, for comparing two versions that differ only in these.
    """
    list_file = project.list_file.read(missing_ok=missing_ok)

    def find_marks() -> list[Waiver]:
        if not project.list_file.counts_marks:
            return []
        if marks_in is not None:
            return marks_of(project, filter(project.tests.may_hold_marks, marks_in))
        if not missing_ok:
            _require_list_or_tests(project)
        return marks_of(project, project.tests.sources)

    return Waivers(list_file, project.tests.rules, find_marks)


def _require_list_or_tests(project: Project) -> None:
    if not (project.tests.sources or project.list_path.exists()):
        raise UnwaiveError(
            f"there is no list at {display_path(project.list_path)}, and no test file below "
            f"{project.test_root}; name them with --waivers or --test-root, or run `unwaive init`"
        )
