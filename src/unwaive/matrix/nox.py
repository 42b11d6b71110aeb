"""The Pythons that a project's nox sessions run on. The noxfile is read, and never run."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from unwaive.matrix.tox import python_name
from unwaive.source import definitions
from unwaive.util.tree import Tree

_COMPUTED = "the Pythons that noxfile.py computes"
_CLASSIFIER = re.compile(r"Programming Language :: Python :: 3\.(\d+)")
_OLDEST = re.compile(r"""requires-python\s*=\s*["'][^"']*?[>~]=\s*3\.(\d{1,2})""")


def nox_platforms(root: Path, tree: Tree) -> list[str]:
    """The Pythons of each session that has several."""
    module = definitions.parse(tree.read(root / "noxfile.py") or b"")
    if module is None:
        return []
    constants = _constants(module)
    pyproject = (tree.read(root / "pyproject.toml") or b"").decode(errors="replace")
    names = []
    for argument in _python_arguments(module):
        pythons = list(dict.fromkeys(_pythons_in(argument, constants, pyproject)))
        if len(pythons) > 1 or _COMPUTED in pythons:
            names += pythons
    return list(dict.fromkeys(names))


def _constants(module: ast.Module) -> dict[str, ast.expr]:
    constants = {}
    for statement in module.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(name)], value=value)
                | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value)
            ):
                constants[name] = value
    return constants


def _python_arguments(module: ast.Module) -> Iterator[ast.expr]:
    for node in ast.walk(module):
        if not isinstance(node, ast.Call):
            continue
        match definitions.last_name(node.func), node.args:
            case "session", _:
                yield from (given.value for given in node.keywords if given.arg in ("python", "py"))
            case "parametrize", [ast.Constant(str(names)), values, *_] if "python" in names:
                yield values


def _pythons_in(node: ast.AST, constants: dict[str, ast.expr], pyproject: str) -> Iterator[str]:
    match node:
        case ast.Constant(str(spelling)):
            if name := python_name(spelling):
                yield name
        case ast.Name(name) if name in constants:
            others = {key: value for key, value in constants.items() if key != name}
            yield from _pythons_in(constants[name], others, pyproject)
        case ast.Subscript(slice=index) if not isinstance(index, ast.Slice):
            return  # It picks one.
        case ast.Call(func=function) if definitions.last_name(function) == "python_versions":
            yield from _supported_pythons(node, pyproject) or [_COMPUTED]
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _pythons_in(child, constants, pyproject)


def _supported_pythons(call: ast.Call, pyproject: str) -> list[str]:
    """What `nox.project.python_versions` gives; none if that cannot be told."""
    newest = next((given.value for given in call.keywords if given.arg == "max_version"), None)
    if newest is None:
        return [f"py3{minor}" for minor in _CLASSIFIER.findall(pyproject)]
    first = _OLDEST.search(pyproject)
    last = re.fullmatch(r"'3\.(\d{1,2})'", ast.unparse(newest))
    if not (first and last):
        return []
    return [f"py3{minor}" for minor in range(int(first[1]), int(last[1]) + 1)]
