"""What has been edited since an earlier outcome: the test itself, or the code that it imports."""

import ast
import os
from functools import cache
from pathlib import Path

from unwaive import ids
from unwaive.project.project import Project
from unwaive.results.outcome import Outcome
from unwaive.results.revision import hash_of_source
from unwaive.source import definitions
from unwaive.util.git import Repository


class Edits:
    """Compares earlier commits with the code that is being judged: `at`, or else the checkout.

    An outcome carries a hash of its test's whole file. Where that differs, git has the file as it
    was, so both definitions are read by the same Python.
    """

    def __init__(self, project: Project, repository: Repository | None, at: str | None) -> None:
        self._project = project
        self._repository = repository
        self._at = at
        self._present_file = cache(self._read_present_file)
        self._present_hash = cache(lambda path: hash_of_source(self._present_file(path)))
        self._syntax = cache(definitions.parse)
        self._code_of = cache(self._read_code)
        self._changed_since = cache(self._find_changed)
        # By path and hash, since many commits have the same file.
        self._earlier_files: dict[tuple[Path, str], bytes | None] = {}

    def has_same_test(self, outcome: Outcome) -> bool | None:
        """None if the file as it was cannot be had."""
        path = self._project.tests.file_of(outcome.test)
        if outcome.source and outcome.source == self._present_hash(path):
            return True
        earlier = self._code_of(self._earlier_file(path, outcome), outcome.test)
        present = self._code_of(self._present_file(path), outcome.test)
        return earlier == present if earlier and present else None

    def may_have_mended(self, outcome: Outcome) -> bool:
        """Whether the test, its helpers, their imports or a data file they name has changed."""
        changed = self._changed_since(outcome.run.revision.commit)
        if changed is None or not self.has_same_test(outcome):
            return True
        path = self._project.tests.file_of(outcome.test)
        earlier = self._syntax(self._earlier_file(path, outcome) or b"")
        present = self._syntax(self._present_file(path) or b"")
        if path in changed and self._helpers_in(earlier, path) != self._helpers_in(present, path):
            return True
        modules = self._modules_behind(outcome.test)
        sources = [self._present_file(module) or b"" for module in (path, *modules)]
        data_files = [os.fsencode(file.name) for file in changed if file.suffix != ".py"]
        is_data_changed = any(name in source for name in data_files for source in sources)
        return is_data_changed or not changed.isdisjoint(modules)

    def _helpers_in(self, module: ast.Module | None, path: Path) -> dict[str, str]:
        """The parts of a test file that are no tests. A fixture may be named like one."""
        names_a_test = self._project.tests.pytest_settings.nearest(path.parent).names_a_function
        parts = definitions.parts_of(module) if module else {}
        return {
            name: code
            for name, code in parts.items()
            if "'fixture'" in code or not names_a_test(name.rpartition("::")[2])
        }

    def _modules_behind(self, test: str) -> set[Path]:
        """The conftest files above a test, and all of the project that they and its file import."""
        root = self._project.root
        tests = self._project.tests
        path = tests.file_of(test)
        conftests = [
            folder / "conftest.py" for folder in path.parents if folder.is_relative_to(root)
        ]
        ini = tests.pytest_settings.nearest(path.parent)
        stated = [(ini.folder or root) / name for name in ini.words("pythonpath")]
        search_path = [root / "src", *stated, *tests.pytest_root_of(test).pythonpath]
        reached = set(conftests)
        pending = [path, *conftests]
        while pending:
            imported = tests.imports.imported_by(pending.pop(), root, search_path)
            pending += set(imported) - reached
            reached.update(imported)
        return reached - {path}

    def _read_code(self, file: bytes | None, test: str) -> str:
        """Empty if the file is gone, or cannot be parsed."""
        module = file and self._syntax(file)
        _path, *names = ids.split(test).function.split("::")
        return definitions.code_of_test(module, names) if module else ""

    def _read_present_file(self, path: Path) -> bytes | None:
        return self._file_at(self._at, path) if self._at else self._project.tree.read(path)

    def _earlier_file(self, path: Path, outcome: Outcome) -> bytes | None:
        revision = outcome.run.revision
        key = path, outcome.source or revision.commit
        if not self._earlier_files.get(key):
            file = self._file_at(revision.commit, path)
            was_edited = revision.changes and hash_of_source(file) != outcome.source
            self._earlier_files[key] = None if was_edited else file
        return self._earlier_files[key]

    def _file_at(self, commit: str, path: Path) -> bytes | None:
        return self._repository.file_at(commit, path) if commit and self._repository else None

    def _find_changed(self, commit: str) -> set[Path] | None:
        if not (commit and self._repository and commit in self._repository.ancestors):
            return None
        return set(self._repository.changed_since(commit, self._at))
