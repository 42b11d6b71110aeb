"""What the hooks in conftest.py files can do to the set of tests."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from unwaive.discovery.evaluation.values import (
    ABSENT,
    Function,
    Mark,
    Model,
    Module,
    Native,
    Runtime,
    Scope,
    Unknown,
)

_MAKE_TESTS = (
    "pytest_pycollect_makeitem",
    "pytest_pycollect_makemodule",
    "pytest_make_collect_report",
)
_SEE_TESTS = ("pytest_collection_modifyitems", "pytest_itemcollected", "pytest_collection_finish")


@dataclass
class Hooks:
    unsettling: str | None = None  # why nothing is sure
    adding: str | None = None  # why a name that is not in the source may still exist
    naming: str | None = None  # why ids made from values are not known

    @classmethod
    def of(cls, plugins: Iterable[Module]) -> "Hooks":
        hooks = cls()
        for plugin in plugins:
            for name in (
                *_MAKE_TESTS,
                *_SEE_TESTS,
                "pytest_collect_file",
                "pytest_make_parametrize_id",
            ):
                if (hook := plugin.own(name)) is ABSENT:
                    continue
                reason = f"{name} in {plugin.path.name}"
                nodes = _reachable(hook) if isinstance(hook, Function) else None
                if name == "pytest_make_parametrize_id":
                    hooks.naming = reason
                elif name in _MAKE_TESTS or nodes is None or any(map(_renames, nodes)):
                    hooks.unsettling = reason
                elif name == "pytest_collect_file" or any(map(_creates, nodes)):
                    hooks.adding = reason
        return hooks


def _reachable(hook: Function) -> list[ast.AST]:
    """The hook's syntax, and that of the project's functions that it names."""
    functions, nodes = [hook], []
    for function in functions:
        for node in ast.walk(function.node):
            nodes.append(node)
            called = function.scope.lookup(node.id) if isinstance(node, ast.Name) else None
            if (
                isinstance(called, Function)
                and called not in functions
                and not called.scope.module.is_library
            ):
                functions.append(called)
    return nodes


def _is_id(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ("_nodeid", "nodeid")


def _renames(node: ast.AST) -> bool:
    """Putting a prefix before an id, or taking one off, changes only its path, which the matcher does not read."""
    match node:
        case ast.Assign(targets=[target], value=value) if _is_id(target):
            match value:
                case (
                    ast.JoinedStr(values=[*_, ast.FormattedValue(value=last)])
                    | ast.BinOp(op=ast.Add(), right=last)
                ):
                    return not _is_id(last)
                case ast.Subscript(value=last, slice=ast.Slice(upper=None)):
                    return not _is_id(last)
                case ast.Call(
                    func=ast.Attribute(value=ast.Constant(value=str(form)), attr="format"),
                    args=[*_, last],
                ):
                    return not (_is_id(last) and form.endswith("{}"))
            return True
        case ast.AugAssign(target=target):
            return _is_id(target)
        case ast.Constant(value="_nodeid"):
            return True
    return False


def _creates(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr="from_parent" | "genitems"):
            return True
        case ast.Call(
            func=ast.Attribute(attr="copy" | "deepcopy") | ast.Name(id="copy" | "deepcopy"),
            args=[copied],
        ):
            return not (isinstance(copied, ast.Name) and copied.id == "items")
    return False


def generated(
    runtime: Runtime,
    hook: Any,
    test: Function,
    owner: Any,
    marks: Sequence[Mark],
    fixtures: list[str] | Unknown,
) -> list[tuple[Any, Any, Any]] | None:
    """The names, values and ids of each `parametrize` that this `pytest_generate_tests` calls; None if not known."""
    calls: list[tuple[Any, Any, Any]] = []

    def parametrize(
        _: Runtime,
        argnames: Any,
        argvalues: Any,
        indirect: Any = False,
        ids: Any = None,
        scope: Any = None,
    ) -> None:
        calls.append((argnames, argvalues, ids))

    def closest(_: Runtime, name: Any) -> Any:
        return (
            next((mark for mark in marks if mark.name == name), None)
            if isinstance(name, str)
            else name
        )

    name = test.attributes["__name__"]
    definition = Model(
        {"function": test, "name": name, "get_closest_marker": Native(None, closest)}
    )
    metafunc = Model(
        {"function": test, "definition": definition, "fixturenames": fixtures, "cls": owner}
    )
    metafunc.attributes["parametrize"] = Native("parametrize", parametrize)
    if not isinstance(hook, Function):
        return None
    receiver = [Unknown("self")] * (len(hook.node.args.args) - 1)
    result = runtime.within_budget(lambda: runtime.call(hook, [*receiver, metafunc]))
    return None if result is not None or metafunc.doubt or definition.doubt else calls


def generators(scopes: Iterable[Scope]) -> list[Any]:
    return [hook for scope in scopes if (hook := scope.own("pytest_generate_tests")) is not ABSENT]
