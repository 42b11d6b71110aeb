"""Whether a change calls for an edit of the lists that QA runs."""

from collections.abc import Collection, Sequence

from unwaive import ids
from unwaive.commands.review.result import ReviewFinding
from unwaive.commands.review.vanished import defined_in
from unwaive.project.project import Project
from unwaive.util.diagnostics import Severity
from unwaive.util.files import display_path
from unwaive.util.words import count, join_truncated


def qa_advice(
    project: Project, start: str, freed: Collection[str], findings: Sequence[ReviewFinding]
) -> str:
    """A sentence or two; nothing in a project that has no QA list."""
    qa_lists = {group.block.path for group in project.matrix.groups if group.is_qa}
    if not qa_lists:
        return ""
    before = project.at_commit(start)
    added = set()
    gone = set()
    for path in project.repository.changed_since(start):
        file = project.tests.id_of(path)
        if file and project.tests.is_test_file(path):
            old, new = defined_in(before, path), defined_in(project, path)
            added |= {f"{file}::{name}" for name in new - old if _is_a_test(name)}
            gone |= {f"{file}::{name}" for name in old - new if _is_a_test(name)}
    stale = [test for test in sorted(gone) if _lists_naming(project, test)]
    unlisted = [
        test
        for test in sorted(added)
        if _is_run_by_qa(project, ids.path_of(test)) and not _is_run_by_qa(project, test)
    ]
    if stale:
        lists = sorted({name for test in stale for name in _lists_naming(project, test)})
        return f"Need an update: {join_truncated(lists)} still name {_names(stale)}, now gone."
    if any(each.path in qa_lists and each.severity is Severity.ERROR for each in findings):
        return "Need an update: Findings has an error in one of them."
    if unlisted:
        return (
            f"May need an update: QA runs others of the file, but not the new {_names(unlisted)}."
        )
    in_qa = [test for test in freed if _is_run_by_qa(project, test)]
    runs = f" QA lists {count(len(in_qa), 'freed test')} already." if in_qa else ""
    return f"Need no update: no test that QA runs is added, renamed or deleted.{runs}"


def _is_a_test(name: str) -> bool:
    return name.rpartition("::")[2].startswith("test")


def _names(tests: list[str]) -> str:
    return join_truncated([test.partition("::")[2] for test in tests])


def _is_run_by_qa(project: Project, name: str) -> bool:
    return any(each.group.is_qa for each in project.matrix.known_placements(name))


def _lists_naming(project: Project, test: str) -> list[str]:
    """The QA lists with an entry for the test or one of its cases."""
    return [
        display_path(each.group.block.path)
        for each in project.matrix.known_placements(test)
        if each.group.is_qa and ids.contains(test, each.entry.test)
    ]
