"""The marks on functions and classes that pytest never collects."""

from collections.abc import Iterator

from unwaive import ids
from unwaive.discovery.answer import Existence
from unwaive.inventory.existence import look_up
from unwaive.inventory.marks import is_reused
from unwaive.inventory.scanning import scan_files
from unwaive.lints.catalog import LINTS, diagnostic_for
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import MarkPlace, Name, Waiver
from unwaive.marks.unseen import Omission
from unwaive.project.project import Project
from unwaive.util.diagnostics import Diagnostic

_CODE = "idle-mark"
_ADVICE = "rename it to have it run, or delete the mark"


def idle_marks(project: Project, waivers: Waivers) -> Iterator[Diagnostic]:
    if not project.lists.counts_marks:
        return
    for unseen in scan_files(project, project.tests.sources).unseen:
        if unseen.kind is Omission.IDLE:
            code = unseen.source.strip()
            yield Diagnostic(
                code=_CODE,
                severity=LINTS[_CODE].severity,
                path=unseen.path,
                line=unseen.line,
                column=unseen.source.find(code) + 1,
                message=f"{unseen.why}; {_ADVICE}",
                length=len(code),
                source=unseen.source,
            )
    for mark in waivers.marks:
        if _is_in_idle_file(project, mark):
            message = f"pytest never collects this file, and no other imports it; {_ADVICE}"
            yield diagnostic_for(_CODE, waivers.lists[0], mark, message)
    doubtful = [mark for mark in waivers.marks if _is_in_doubt(project, mark)]
    answers = look_up(project, {Name(mark.enclosing_id) for mark in doubtful})
    for mark in doubtful:
        is_missing = answers[Name(mark.enclosing_id)].existence is Existence.MISSING
        if is_missing and not is_reused(project, mark):
            name = ids.split(mark.enclosing_id).names[0]
            message = f"pytest never collects {name}, and no class inherits from it; {_ADVICE}"
            yield diagnostic_for(_CODE, waivers.lists[0], mark, message)


def _is_in_idle_file(project: Project, waiver: Waiver) -> bool:
    if not waiver.mark or waiver.mark.place is not MarkPlace.DECORATOR:
        return False
    tests = project.tests
    return not (tests.is_test_file(waiver.path) or tests.imports.importers(waiver.path))


def _is_in_doubt(project: Project, waiver: Waiver) -> bool:
    """Whether it is in a test file, on or in a class that was not seen to be collected."""
    if not waiver.mark or waiver.mark.place is not MarkPlace.DECORATOR or "::" in waiver.shown_test:
        return False
    outermost = ids.split(waiver.enclosing_id).names[0]
    is_a_class = f"class {outermost}".encode() in (project.tree.read(waiver.path) or b"")
    return is_a_class and project.tests.is_test_file(waiver.path)
