"""The other tests that are held to a row of accuracy references that a change edits."""

import ast
from collections.abc import Collection, Iterator
from pathlib import Path

from unwaive import ids
from unwaive.commands.review.result import ReviewFinding
from unwaive.loosening.references import RowKey, fold, read_rows
from unwaive.loosening.usage import Usage
from unwaive.project.project import Project
from unwaive.selection.references import is_reference_file, tests_naming
from unwaive.source import definitions
from unwaive.util.diagnostics import Severity
from unwaive.util.words import count, join_truncated

_MAX_NAMED = 8


def shared_rows(project: Project, start: str, freed: Collection[str]) -> Iterator[ReviewFinding]:
    """A finding for each changed row that tests besides the `freed` ones may use."""
    before = project.at_commit(start)
    functions = {ids.split(test).function for test in freed}
    for path in project.repository.changed_since(start):
        if not is_reference_file(project, path):
            continue
        old_rows = read_rows(before.tree.read_text(path) or "")
        for key, row in read_rows(project.tree.read_text(path) or "").items():
            old = {name: cell.value for name, cell in old_rows.get(key, {}).items()}
            lines = [cell.line for name, cell in row.items() if old.get(name) != cell.value]
            if not (old and lines):
                continue
            users = _tests_on(project, path, key)
            # The other cases of a freed function use the row too.
            others = [test for test in users if test not in freed]
            if others:
                names = [_describe(test, is_partly_freed=test in functions) for test in others]
                message = (
                    f"the row for {key} changed, and {count(len(others), 'other test')} may be "
                    f"held to it: {join_truncated(names, _MAX_NAMED)}"
                )
                yield ReviewFinding(
                    "shared-reference", Severity.NOTE, message, None, path, lines[0]
                )


def _describe(test: str, *, is_partly_freed: bool) -> str:
    name = test.partition("::")[2]
    return f"any other case of {name}" if is_partly_freed else name


def _tests_on(project: Project, path: Path, key: RowKey) -> list[str]:
    """Those that name the model and the task; and the row's settings too, if any test does."""
    usage = Usage(project)
    code_by_test: dict[str, str] = {}
    for name in tests_naming(project, key.model):
        file = project.tests.file_of(name)
        for test in _functions_in(project, name):
            # The helpers of other files speak of every task and setting.
            own_code = [used.node for used in usage.used_by(test) if used.path == file]
            code = " ".join(map(ast.unparse, own_code))
            if repr(key.model) in code:
                code_by_test[test] = fold(code)
    of_task = {test: code for test, code in code_by_test.items() if fold(path.stem) in code}
    values = [fold(value) for _name, value in key.settings]
    fitting = [test for test, code in of_task.items() if all(value in code for value in values)]
    return fitting or list(of_task or code_by_test)


def _functions_in(project: Project, name: str) -> list[str]:
    """The ids of the test functions that a file, a class or a function defines."""
    module = definitions.parse(project.tree.read(project.tests.file_of(name)) or b"")
    parts = definitions.parts_of(module) if module else {}
    functions = [part for part in parts if part.rpartition("::")[2].startswith("test")]
    tests = [f"{ids.path_of(name)}::{function}" for function in functions]
    return [test for test in tests if ids.contains(name, test)]
