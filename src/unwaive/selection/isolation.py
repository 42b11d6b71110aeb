"""Whether all that has changed since a commit lies out of some tests' reach.

A waived test has no coverage on record, so this goes by imports, and any doubt counts as reach.
"""

import ast
import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from unwaive import ids
from unwaive.project.project import Project
from unwaive.selection.changes import sort_changes
from unwaive.selection.effects import effects_of
from unwaive.selection.sources import FOLDER_WIDE_FILES
from unwaive.source import definitions
from unwaive.source.imports import ImportGraph

_PROSE = re.compile(r"(?!.*(requirement|constraint|cmakelists)).*\.(txt|rst|adoc)", re.IGNORECASE)
# Calls that come to a file without naming it.
_FINDS_FILES = re.compile(
    r"(.*\.)?(import_module|__import__|entry_points|spec_from_file_location|[ir]?glob|iterdir"
    r"|listdir|scandir|walk|[Pp]open|check_output|check_call|create_subprocess_\w+"
    r"|iter_modules|walk_packages|run_module|run_path)"
    r"|(subprocess|runpy|pkgutil)\..*|os\.(system|exec\w*|spawn\w*)|system|exec"
)
_READS_FILES = re.compile(r"(.*\.)?(open|read\w*|load\w*|from_(file|pretrained)|\w*fromtxt)")
_IS_A_PLUGIN = re.compile(rb"def pytest_|@[\w.]*fixture")
_ACT_UNASKED = (*FOLDER_WIDE_FILES, "setup.py", "sitecustomize.py")
_QUOTED_WORD = re.compile(rb"""["'](\w+)["']""")


@dataclass(frozen=True)
class Isolation:
    """The code behind some tests, in the project as it is now."""

    project: Project
    tests: Collection[str]

    def is_untouched_since(self, commit: str, changed: Collection[Path]) -> bool:
        project = self.project
        before = project.at_commit(commit)
        lists = {*project.lists.paths, *(each.path for each in project.matrix.lists)}
        prose = {path for path in changed if _PROSE.fullmatch(path.name)} - lists
        changes = sort_changes(before, project, set(changed) - prose, lists)
        if changes.unknown or any(self._overlaps(each.name) for each in changes.affected):
            return False
        if any(map(self._may_import, changes.code)) or (prose and self._calls(_READS_FILES)):
            return False
        if (changes.code or prose) and self._calls(_FINDS_FILES):
            return False
        # Even a file that the settings ignore matters to a test that names it.
        if any(self._may_name(path) for path in set(changed) - lists if path.suffix != ".py"):
            return False
        test_files = list(filter(project.tests.is_test_file, changed))
        return self._effects_of(test_files, before) == self._effects_of(test_files, project)

    def _effects_of(self, test_files: list[Path], state: Project) -> dict[Path, list[str]]:
        """What collecting these files does, with the modules that only they bring in."""
        imported = self._imports_in(state).reached_from(test_files) - self._sources.keys()
        effects = {
            path: effects_of(state.tree.read(path) or b"") for path in {*test_files, *imported}
        }
        return {path: statements for path, statements in effects.items() if statements}

    def _imports_in(self, state: Project) -> ImportGraph:
        return ImportGraph(state.tree, lambda: self._python_files)

    def _may_name(self, path: Path) -> bool:
        """In full, or by its suffix after a computed stem, as in `f"{name}.md"`."""
        computed = re.compile(rb"""[*}"']%s["']""" % re.escape(os.fsencode(path.suffix)))
        is_computed = bool(path.suffix) and any(map(computed.search, self._sources.values()))
        return is_computed or self._mentions(path.name)

    def _overlaps(self, name: str) -> bool:
        # A command line starts with a path.
        names = [test.partition(" ")[0] for test in self.tests]
        is_all = name in ("", ".")
        return is_all or any(ids.contains(name, own) or ids.contains(own, name) for own in names)

    def _may_import(self, path: Path) -> bool:
        """A file that is gone is known only by its name."""
        return path in self._sources or path.name in _ACT_UNASKED or self._mentions(path.stem)

    def _mentions(self, name: str) -> bool:
        word = re.compile(rb"\b%s\b" % re.escape(os.fsencode(name)))
        return any(map(word.search, self._sources.values()))

    def _calls(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.fullmatch, self._called))

    @cached_property
    def _called(self) -> set[str]:
        """What the sources call, and the whole names of what they import from other modules."""
        called = set()
        for source in self._sources.values():
            # What cannot be parsed may do anything.
            for node in ast.walk(definitions.parse(source) or ast.parse("exec()")):
                if isinstance(node, ast.Call):
                    called.add(ast.unparse(node.func).rpartition(")")[2])
                elif isinstance(node, ast.ImportFrom):
                    called.update(f"{node.module}.{alias.name}" for alias in node.names)
                elif isinstance(node, ast.Import):
                    called.update(f"{alias.name}." for alias in node.names)
        return called

    @cached_property
    def _python_files(self) -> list[Path]:
        files = self.project.tree.walk(self.project.repository.root)
        return [path for path in files if path.suffix == ".py"]

    @cached_property
    def _sources(self) -> dict[Path, bytes]:
        """What pytest loads for the tests, and all that this may import."""
        tree = self.project.tree
        paths = self._python_files
        everything = dict.fromkeys(paths, b"") | dict(tree.read_all(paths))
        graph = self._imports_in(self.project)
        reached: set[Path] = set()
        pending = self._loaded_by_pytest(everything)
        while pending:
            reached |= graph.reached_from(pending)
            # A module may be named by a string, as in `__all__`.
            words = {word for path in reached for word in _QUOTED_WORD.findall(everything[path])}
            pending = {path for path in paths if os.fsencode(path.stem) in words} - reached
        return {path: everything[path] for path in reached}

    def _loaded_by_pytest(self, everything: dict[Path, bytes]) -> set[Path]:
        """The tests' files, the conftest files above them, and whatever could be a plugin."""
        tests = self.project.tests
        places = [
            tests.file_of(name) for test in self.tests for name in tests.query_for(test).paths
        ]
        above = {folder for place in places for folder in place.parents}
        loaded = set()
        for path, source in everything.items():
            is_own = any(map(path.is_relative_to, places))
            is_folder_wide = path.name in FOLDER_WIDE_FILES and path.parent in above
            is_plugin = path.name != "conftest.py" and _IS_A_PLUGIN.search(source)
            if is_own or is_folder_wide or (is_plugin and not tests.is_test_file(path)):
                loaded.add(path)
        return loaded
