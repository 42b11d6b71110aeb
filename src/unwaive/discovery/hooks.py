"""What the hooks in conftest.py files can do to the set of tests, judged by their syntax."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from unwaive.discovery.evaluation.values import ABSENT, Function, Module

_HOOKS_THAT_MAKE_TESTS = (
    "pytest_pycollect_makeitem",
    "pytest_pycollect_makemodule",
    "pytest_make_collect_report",
)
_HOOKS_THAT_SEE_TESTS = (
    "pytest_collection_modifyitems",
    "pytest_itemcollected",
    "pytest_collection_finish",
)
_FILE_HOOK = "pytest_collect_file"
_ID_HOOK = "pytest_make_parametrize_id"
_HOOKS = (*_HOOKS_THAT_MAKE_TESTS, *_HOOKS_THAT_SEE_TESTS, _FILE_HOOK, _ID_HOOK)


@dataclass
class Hooks:
    """The hooks that limit what the source can tell, each as "NAME in FILE"."""

    changing_tests: str | None = None  # With such a hook, nothing is sure.
    adding_tests: str | None = None  # A name that is not in the source may still exist.
    naming_values: str | None = None  # Ids that are made from values are not known.

    @classmethod
    def of(cls, plugins: Iterable[Module]) -> "Hooks":
        hooks = cls()
        for plugin in plugins:
            for name in _HOOKS:
                hook = plugin.own(name)
                if hook is not ABSENT:
                    hooks._note(name, hook, plugin)
        return hooks

    def _note(self, name: str, hook: Any, plugin: Module) -> None:
        place = f"{name} in {plugin.path.name}"
        nodes = _reachable_nodes(hook) if isinstance(hook, Function) else None
        if name == _ID_HOOK:
            self.naming_values = place
        elif name in _HOOKS_THAT_MAKE_TESTS or nodes is None or any(map(_renames_a_test, nodes)):
            self.changing_tests = place
        elif name == _FILE_HOOK or any(map(_creates_a_test, nodes)):
            self.adding_tests = place


def _reachable_nodes(hook: Function) -> list[ast.AST]:
    """The hook's syntax, and that of the project's functions that it names, however indirectly."""
    nodes = []
    functions = [hook]
    for function in functions:  # The list grows as it is read.
        for node in ast.walk(function.node):
            nodes.append(node)
            if not isinstance(node, ast.Name):
                continue
            named = function.scope.lookup(node.id)
            is_own_function = isinstance(named, Function) and not named.scope.module.is_library
            if is_own_function and named not in functions:
                functions.append(named)
    return nodes


def _is_id(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ("_nodeid", "nodeid")


def _renames_a_test(node: ast.AST) -> bool:
    match node:
        case ast.Assign(targets=[target], value=value) if _is_id(target):
            return not _keeps_end_of_id(value)
        case ast.AugAssign(target=target):
            return _is_id(target)
        case ast.Constant(value="_nodeid"):  # as in `setattr(item, "_nodeid", ...)`
            return True
    return False


def _keeps_end_of_id(value: ast.expr) -> bool:
    """Whether the value is an id with a prefix put on or taken off.

    That changes only the id's path, which the matcher does not read.
    """
    match value:
        case ast.JoinedStr(values=[*_, ast.FormattedValue(value=last)]):  # f"a/{item.nodeid}"
            return _is_id(last)
        case ast.BinOp(op=ast.Add(), right=last):  # "a/" + item.nodeid
            return _is_id(last)
        case ast.Subscript(value=whole, slice=ast.Slice(upper=None)):  # item.nodeid[2:]
            return _is_id(whole)
        case ast.Call(  # "a/{}".format(item.nodeid)
            func=ast.Attribute(value=ast.Constant(value=str(template)), attr="format"),
            args=[*_, last],
        ):
            return _is_id(last) and template.endswith("{}")
    return False


def _creates_a_test(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr="from_parent" | "genitems"):
            return True
        case ast.Call(
            func=ast.Attribute(attr="copy" | "deepcopy") | ast.Name(id="copy" | "deepcopy"),
            args=[copied],
        ):
            is_the_list_of_tests = isinstance(copied, ast.Name) and copied.id == "items"
            return not is_the_list_of_tests
    return False
