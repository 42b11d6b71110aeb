"""The code that a test uses: its own, and the helpers, fixtures and constants of the test folders that it names."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from unwaive import ids
from unwaive.project.project import Project
from unwaive.source import definitions

_MAX_FILES = 200


class Used(NamedTuple):
    path: Path
    node: ast.stmt
    is_test: bool = False


class Usage:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._module = cache(self._read)

    def used_by(self, name: str) -> list[Used]:
        """By name alone, which may take in too much but misses little."""
        file = self.project.tests.file_of(name)
        below = self.project.tree.files_below(file)[:_MAX_FILES]
        names = ids.split(self.project.tests.rules.canonical(name)).names
        tests = [
            used
            for path in below or [file]
            if path.suffix == ".py"
            for used in self._tests(path, names)
        ]
        found = {id(used.node): used for used in tests}
        pending = list(tests)
        while pending:
            user = pending.pop()
            for word in _words(user.node):
                for used in self._named(word, user.path, file):
                    if id(used.node) not in found:
                        found[id(used.node)] = used
                        pending.append(used)
        return list(found.values())

    def _tests(self, path: Path, names: tuple[str, ...]) -> Iterator[Used]:
        module = self._module(path)
        scopes: list[Used] = [Used(path, node) for nodes in module.top.values() for node in nodes]
        yield from (Used(path, node) for node in module.unnamed + module.top.get("pytestmark", []))
        for name in names:
            chosen = [scope for scope in scopes if getattr(scope.node, "name", None) == name][:1]
            scopes = (
                [member for scope in chosen for member in self._members(scope)]
                if name != names[-1]
                else chosen
            )
            # A class's marks and constants bear on its tests, even those that it inherits.
            yield from (
                Used(s.path, _header(s.node)) for s in chosen if isinstance(s.node, ast.ClassDef)
            )
        for scope in scopes:
            for member in self._members(scope) if isinstance(scope.node, ast.ClassDef) else [scope]:
                if names or getattr(member.node, "name", "").startswith("test"):
                    yield member._replace(
                        is_test=getattr(member.node, "name", "").startswith("test")
                    )

    def _members(self, scope: Used, depth: int = 0) -> list[Used]:
        if not isinstance(scope.node, ast.ClassDef) or depth > 10:
            return []
        bases = [
            base
            for node in scope.node.bases
            for word in _words(node)
            for base in self._classes(word, scope.path)
        ]
        inherited = [member for base in bases for member in self._members(base, depth + 1)]
        return [Used(scope.path, node) for node in scope.node.body] + inherited

    def _classes(self, word: str, path: Path) -> Iterator[Used]:
        for file in (path, *self._module(path).imports):
            yield from (Used(file, node) for node in self._module(file).top.get(word, ()))

    def _named(self, word: str, path: Path, test_file: Path) -> Iterator[Used]:
        """A word that starts with a dot is an attribute, so it may also name a member of any class."""
        module = self._module(path)
        conftests = [
            folder / "conftest.py"
            for folder in test_file.parents
            if folder.is_relative_to(self.project.root)
        ]
        bare = word.lstrip(".")
        own = module.top.get(bare) and not word.startswith(".")
        for file in dict.fromkeys([path] if own else [path, *module.imports, *conftests]):
            other = self._module(file)
            nodes = other.top.get(module.aliases.get(bare, bare), []) + other.members.get(word, [])
            yield from (
                Used(file, _header(node))
                for node in nodes
                if not getattr(node, "name", "").startswith("test")
            )

    def _read(self, path: Path) -> "_Module":
        module = _Module(defaultdict(list), defaultdict(list), [], self._helpers_of(path), {})
        tree = definitions.parse(self.project.tree.read(path) or b"") or ast.Module([], [])
        for node in tree.body:
            for name in _bound(node):
                module.top[name].append(node)
            for member in node.body if isinstance(node, ast.ClassDef) else ():
                for name in _bound(member):
                    module.members[f".{name}"].append(member)
            if isinstance(node, ast.Expr | ast.If) and "skip" in ast.dump(node):
                module.unnamed.append(node)
        for inner in ast.walk(tree):
            if isinstance(inner, ast.Import | ast.ImportFrom):
                module.aliases.update(
                    {alias.asname: alias.name for alias in inner.names if alias.asname}
                )
        return module

    def _helpers_of(self, path: Path) -> list[Path]:
        """The files that it imports, unless they are the product's."""
        tests = self.project.tests
        imported = tests.imports.imported_by(path, self.project.root)
        return [
            file for file in imported if file.parent == path.parent or tests.is_in_test_folder(file)
        ]


class _Module(NamedTuple):
    top: dict[str, list[ast.stmt]]
    members: dict[str, list[ast.stmt]]
    unnamed: list[ast.stmt]
    imports: list[Path]
    aliases: dict[str, str]


@cache
def _header(node: ast.stmt) -> ast.stmt:
    """A class without its methods, which count only when they are named."""
    if not isinstance(node, ast.ClassDef):
        return node
    header = ast.ClassDef(**{name: getattr(node, name) for name in (*node._fields, "lineno")})
    header.body = [
        member for member in node.body if not isinstance(member, definitions.Definition)
    ] or [ast.Pass()]
    return header


def _bound(node: ast.stmt) -> list[str]:
    if isinstance(node, definitions.Definition):
        return [node.name]
    targets = (
        node.targets
        if isinstance(node, ast.Assign)
        else [node.target]
        if isinstance(node, ast.AnnAssign)
        else []
    )
    return [
        name.id for target in targets for name in ast.walk(target) if isinstance(name, ast.Name)
    ]


def _words(node: ast.AST) -> set[str]:
    words = set()
    for inner in ast.walk(node):
        if isinstance(inner, ast.Attribute):
            words.add(f".{inner.attr}")
        elif isinstance(inner, ast.Name | ast.arg):
            words.add(inner.id if isinstance(inner, ast.Name) else inner.arg)
    return words
