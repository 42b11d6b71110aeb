"""Tests that have no body yet, and wait under a skip mark. Their passes check nothing."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from unwaive import ids
from unwaive.lists.waiver import Marker, MarkPlace, SourceMark, Waiver
from unwaive.project.project import Project
from unwaive.proof.holds import Hold, Question
from unwaive.source import definitions
from unwaive.source.definitions import Definition

_Scope = ast.Module | Definition


class _Located(NamedTuple):
    """A module, class or function, with its file."""

    path: Path
    node: _Scope


def placeholder_under(project: Project, waiver: Waiver) -> Hold | None:
    """The hold on a skip mark over a test with no body."""
    if not (waiver.mark and waiver.mark.place.can_be_lifted and waiver.marker is Marker.SKIP):
        return None
    reader = _Reader(project)
    for marked in reader.marked_by(waiver, waiver.mark):
        for test in reader.tests_in(marked):
            if all(map(_does_nothing, test.body)):
                return Hold(
                    Question.REAL_PASS,
                    f"{test.name} has no body, so its pass checks nothing; "
                    "write the test, or delete it",
                )
    return None


@dataclass(frozen=True)
class _Reader:
    """Follows a mark to its tests, through the project's test sources."""

    project: Project
    _modules: dict[Path, ast.Module] = field(default_factory=dict)

    def marked_by(self, waiver: Waiver, mark: SourceMark) -> Iterator[_Located]:
        """What the mark stands on, and the subclasses that inherit it."""
        if mark.place is MarkPlace.LOOSE_PARAM:
            name = waiver.test.partition("[")[0].rpartition("::")[2]
            targets = self._users_of(name, waiver.path)
        else:
            targets = self._named(mark.enclosing_id, waiver.path)
        for target in targets:
            yield target
            if isinstance(target.node, ast.ClassDef):
                yield from self._subclasses(target)

    def tests_in(self, scope: _Located, outer: tuple[_Located, ...] = ()) -> Iterator[Definition]:
        """A function itself; or the tests of a module or class, inherited ones too."""
        if not isinstance(scope.node, ast.Module | ast.ClassDef):
            yield scope.node
            return
        members: dict[str, _Located] = {}
        for owner in reversed(self._lineage(scope)):
            members |= {node.name: _Located(owner.path, node) for node in _definitions(owner.node)}
        for member in members.values():
            if member not in outer and self._is_collected(member):
                yield from self.tests_in(member, (*outer, scope))

    def _is_collected(self, member: _Located) -> bool:
        node = member.node
        assert isinstance(node, Definition)
        settings = self.project.tests.pytest_settings.nearest(member.path.parent)
        if isinstance(node, ast.ClassDef):
            return settings.names_a_class(node.name) or self._may_be_unittest(member)
        is_fixture = any("fixture" in _names_in(decorator) for decorator in node.decorator_list)
        is_named = node.name.startswith("test") or settings.names_a_function(node.name)
        return is_named and not is_fixture

    def _may_be_unittest(self, cls: _Located) -> bool:
        bases = [base for ancestor in self._lineage(cls) for base in _base_names(ancestor.node)]
        return any("Test" in base for base in bases)

    def _named(self, name: str, path: Path) -> list[_Located]:
        scopes: list[_Scope] = [self._module(path)]
        for part in ids.split(name).names:
            scopes = [node for scope in scopes for node in _definitions(scope) if node.name == part]
        return [_Located(path, scope) for scope in scopes]

    def _users_of(self, name: str, path: Path) -> list[_Located]:
        """What takes a shared list of parameters or fixture by its name."""
        return [
            _Located(file, node)
            for file in self._with_importers(path)
            for node in ast.walk(self._module(file))
            if isinstance(node, _Scope) and name in _names_taken_by(node)
        ]

    def _subclasses(self, parent: _Located) -> Iterator[_Located]:
        for path in self._with_importers(parent.path):
            for node in _definitions(self._module(path)):
                child = _Located(path, node)
                if parent in self._lineage(child)[1:]:
                    yield child

    def _with_importers(self, path: Path) -> list[Path]:
        return [path, *self.project.tests.imports.importers(path)]

    def _lineage(self, scope: _Located, heirs: tuple[_Located, ...] = ()) -> list[_Located]:
        """A class and then its known ancestors, each after all that inherit from it."""
        lineage = [scope]
        heirs = (*heirs, scope)
        for name in _base_names(scope.node):
            classes = self._classes_called(name, scope.path, set())
            if base := next((cls for cls in classes if cls not in heirs), None):
                ancestors = self._lineage(base, heirs)
                lineage = [cls for cls in lineage if cls not in ancestors] + ancestors
        return lineage

    def _classes_called(self, name: str, path: Path, seen: set[Path]) -> Iterator[_Located]:
        """Those in the file, and then those in the test sources that it imports."""
        seen.add(path)
        module = self._module(path)
        for node in _definitions(module):
            if isinstance(node, ast.ClassDef) and node.name == name:
                yield _Located(path, node)
        tests = self.project.tests
        for imported in tests.imports.imported_by(path, self.project.root):
            if imported not in seen and tests.is_test_source(imported):
                yield from self._classes_called(_original_name(name, module), imported, seen)

    def _module(self, path: Path) -> ast.Module:
        if path not in self._modules:
            self._modules[path] = _parse(self.project.tree.read(path) or b"")
        return self._modules[path]


@lru_cache(maxsize=32)  # A file's marks are asked about one after another.
def _parse(source: bytes) -> ast.Module:
    return definitions.parse(source) or ast.Module([], [])


def _definitions(scope: ast.AST) -> Iterator[Definition]:
    """A scope's own functions and classes, also those under `if`, `try` and `with`."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, Definition):
            yield node
        elif not isinstance(node, ast.expr):
            yield from _definitions(node)


def _base_names(node: _Scope) -> list[str]:
    bases = node.bases if isinstance(node, ast.ClassDef) else []
    plain = [base.value if isinstance(base, ast.Subscript) else base for base in bases]
    return list(map(definitions.last_name, plain))


def _original_name(name: str, module: ast.Module) -> str:
    """`A` for `B` after `from a import A as B`."""
    imports = [node for node in module.body if isinstance(node, ast.ImportFrom)]
    return next(
        (alias.name for node in imports for alias in node.names if alias.asname == name), name
    )


def _names_taken_by(scope: _Scope) -> set[str]:
    """The names in its decorators and its `pytestmark`, and those of its arguments."""
    parts: list[ast.AST] = [] if isinstance(scope, ast.Module) else list(scope.decorator_list)
    for statement in scope.body:
        if isinstance(statement, ast.Assign) and "pytestmark" in _names_in(statement.targets[0]):
            parts.append(statement.value)
    names = {name for part in parts for name in _names_in(part)}
    if isinstance(scope, ast.FunctionDef | ast.AsyncFunctionDef) and scope.name.startswith("test"):
        names |= {argument.arg for argument in scope.args.args}
    return names


def _names_in(node: ast.AST) -> set[str]:
    return set(map(definitions.last_name, ast.walk(node)))


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()) | ast.Return(None | ast.Constant(None)):
            return True
    return False
