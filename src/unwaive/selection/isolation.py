"""Whether all that has changed since a commit lies out of some tests' reach.

A waived test has no coverage on record, so this goes by imports, and any doubt counts as reach.
"""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from unwaive import ids
from unwaive.project.project import Project
from unwaive.selection.changes import sort_changes
from unwaive.source.imports import ImportGraph

_PROSE = re.compile(r"(?!.*(requirement|constraint|cmakelists)).*\.(txt|rst|adoc)", re.IGNORECASE)
# Ways to come to a file without naming it.
_FINDS_FILES = re.compile(
    rb"\b(import_module|__import__|pkgutil|entry_points|runpy|subprocess|spec_from_file_location"
    rb"|system|exec|r?glob|iterdir|listdir|scandir|walk)\b"
)
_ACTS_UNASKED = re.compile(rb"def pytest_|fixture|setuptools|sitecustomize")


@dataclass(frozen=True)
class Isolation:
    """The code behind some tests, in the project as it is now."""

    project: Project
    tests: Collection[str]

    def is_untouched_since(self, commit: str, changed: Collection[Path]) -> bool:
        project = self.project
        aside = {*project.lists.paths, *(each.path for each in project.matrix.lists)}
        prose = {path for path in changed if _PROSE.fullmatch(path.name)} - aside
        changes = sort_changes(project.at_commit(commit), project, set(changed) - prose, aside)
        if changes.unknown or any(self._overlaps(each.name) for each in changes.affected):
            return False
        return not any(map(self._may_reach, [*changes.code, *prose]))

    def _overlaps(self, name: str) -> bool:
        names = [
            test.partition(" ")[0] for test in self.tests
        ]  # A command line starts with a path.
        is_all = name in ("", ".")
        return is_all or any(ids.contains(name, own) or ids.contains(own, name) for own in names)

    def _may_reach(self, path: Path) -> bool:
        if path in self._sources or path.name in ("__init__.py", "conftest.py"):
            return True
        if _ACTS_UNASKED.search(self.project.tree.read(path) or b"") and path.suffix == ".py":
            return True
        name = re.compile(rb"\b%s\b" % re.escape(os.fsencode(path.stem)))
        sources = self._sources.values()
        return any(name.search(source) or _FINDS_FILES.search(source) for source in sources)

    @cached_property
    def _sources(self) -> dict[Path, bytes]:
        """The tests' files, the conftest files above them, and all that these may import."""
        project = self.project
        python = [path for path in project.tree.walk(project.root) if path.suffix == ".py"]
        starts: set[Path] = set()
        for test in self.tests:
            for name in project.tests.query_for(test).paths:
                place = project.tests.file_of(name)
                starts.update(path for path in python if path.is_relative_to(place))
                starts.update(folder / "conftest.py" for folder in place.parents)
                starts.update(folder / "__init__.py" for folder in place.parents)
        reached = ImportGraph(project.tree, lambda: python).reached_from(
            starts.intersection(python)
        )
        return dict(project.tree.read_all(reached))
