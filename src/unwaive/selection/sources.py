"""The tests that a change to a Python file may affect."""

import ast
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from unwaive.project.project import Project
from unwaive.source import definitions
from unwaive.util.files import display_path


class UnknownImpact(Exception):
    """The effect of a change is not known."""


class SourceImpact:
    def __init__(self, project: Project, before: Project) -> None:
        self._project, self._before = project, before

    def affected(self, path: Path) -> Iterator[tuple[str, str]]:
        """Names of tests, each with the reason."""
        if path.suffix != ".py":
            raise UnknownImpact("any test may depend on it")
        if not self._is_test_source(path):
            raise UnknownImpact("it is not a test source, so any test may depend on it")
        names = self._changed_parts(path)
        if not names:
            return
        users = self._project.tests.imports.importers(path)
        if not (users or self._is_test_file(path) or path.name in ("conftest.py", "__init__.py")):
            raise UnknownImpact("no test imports it, so its use is not known")
        for file in (path, *users):
            reason = (
                f"{display_path(path)} changed"
                if file == path
                else f"it imports {display_path(path)}, which changed"
            )
            is_shared = file.name in ("conftest.py", "__init__.py")
            name = self._project.tests.id_of(file.parent if is_shared else file)
            if (is_shared or self._is_test_file(file)) and name in (None, "."):
                raise UnknownImpact(
                    f"any test may depend on {'it' if file == path else f'{display_path(file)}, which imports it'}"
                )
            if is_shared:
                yield str(name), reason
            elif self._is_test_file(file):
                yield from (
                    (f"{name}::{part}".rstrip(":"), reason)
                    for part in (names if file == path else [""])
                )

    def _is_test_source(self, path: Path) -> bool:
        return self._project.tests.is_test_source(path) or self._is_test_file(path)

    def _is_test_file(self, path: Path) -> bool:
        """pytest also collects a file of any name that a test list gives it."""
        tests = self._project.tests
        return tests.is_test_file(path) or tests.id_of(path) in self._listed_paths

    def _changed_parts(self, path: Path) -> list[str]:
        """Tests and classes, or "" for the whole file. Comments and layout are no change."""
        old, new = (
            definitions.parse(each.tree.read(path) or b"") for each in (self._before, self._project)
        )
        if old is None or new is None:
            return [""]
        before, after = definitions.parts_of(old), definitions.parts_of(new)
        changed = {
            name for name in before.keys() | after.keys() if before.get(name) != after.get(name)
        }
        used = {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(new)}
        names = set()
        for name in changed:
            parts = name.split("::")
            if not parts[-1].lower().startswith("test"):
                parts.pop()
            # What is called or inherited from elsewhere in the file may affect anything there.
            is_shared = (
                not parts or not parts[0].lower().startswith("test") or not used.isdisjoint(parts)
            )
            names.add("" if is_shared else "::".join(parts))
        return [""] if "" in names else sorted(names)

    @cached_property
    def _listed_paths(self) -> set[str]:
        query_for = self._project.tests.query_for
        entries = (placement.entry for placement in self._project.matrix.everything())
        return {path for entry in entries for path in query_for(entry.test).paths}
