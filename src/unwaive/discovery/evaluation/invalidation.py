"""What to stop believing when code cannot be followed: all that it could have bound or changed."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from unwaive.discovery.evaluation.values import (
    Class,
    Function,
    Model,
    Module,
    Native,
    Opaque,
    Param,
    Runtime,
    Scope,
    Stream,
    Unknown,
)

MUTATORS = frozenset(
    "append extend insert pop remove clear sort reverse update setdefault popitem add discard parametrize "
    "difference_update intersection_update symmetric_difference_update __setitem__ __delitem__".split()
)
_REACHES_NAMESPACES = {
    "globals",
    "locals",
    "_getframe",
    "currentframe",
    "f_globals",
    "f_locals",
    "modules",
}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass
class Effects:
    """Read off the syntax alone."""

    bound: set[str] = field(default_factory=set)
    declared: set[str] = field(default_factory=set)  # global or nonlocal
    named: set[str] = field(default_factory=set)
    attributes: set[tuple[str, str]] = field(default_factory=set)
    mutates: bool = False
    adds_names: bool = False
    executes: bool = False
    hides_fixtures: bool = False
    yields: bool = False
    returns: bool = False
    jumps: bool = False  # out of a loop that lies around it


def effects_of(node: ast.AST) -> Effects:
    """For a function or lambda, of its body."""
    found: Effects | None = getattr(node, "effects", None)
    if found is None:
        found = node.effects = Effects()  # type: ignore[attr-defined]
        body = node.body if isinstance(node, (*_DEFINITIONS, ast.Lambda)) else node
        nested: list[ast.FunctionDef | ast.AsyncFunctionDef] = []
        _scan(body if isinstance(body, list) else [body], found, nested, is_own=True)
        while called := [function for function in nested if function.name in found.named]:
            nested[:] = [function for function in nested if function not in called]
            _scan(
                [statement for function in called for statement in function.body],
                found,
                nested,
                is_own=False,
            )
    return found


def _scan(
    nodes: Iterable[ast.AST],
    found: Effects,
    nested: list[Any],
    *,
    is_own: bool,
    in_loop: bool = False,
) -> None:
    for node in nodes:
        children = ast.iter_child_nodes(node)
        match node:
            case ast.Constant():
                continue
            case ast.Name(id=name, ctx=ast.Load()):
                found.named.add(name)
                found.adds_names |= name in ("globals", "locals", "vars")
                found.executes |= name == "exec"
                found.mutates |= name in ("setattr", "delattr")
                continue
            case (
                ast.Name(id=name) | ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name))
            ) if is_own:
                found.bound.add(name)
            case ast.Attribute(value=value, attr=attribute, ctx=context):
                found.mutates |= attribute in MUTATORS or not isinstance(context, ast.Load)
                found.adds_names |= attribute in _REACHES_NAMESPACES
                if isinstance(value, ast.Name):
                    found.attributes.add((value.id, attribute))
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Expr(value=ast.Call()):
                found.mutates = True
            case ast.AugAssign(target=target):
                found.mutates = True
                found.named |= {target.id} if isinstance(target, ast.Name) else set()
            case ast.alias(name=name, asname=alias):
                found.adds_names |= name == "*"
                found.bound |= {alias or name.partition(".")[0]} if is_own else set()
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                found.declared.update(names)
            case ast.Call(keywords=keywords):
                given = {keyword.arg for keyword in keywords}
                found.hides_fixtures |= "autouse" in given or {"name", "params"} <= given
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                found.bound |= {node.name} if is_own else set()
                nested.append(node)
                children = iter([*node.decorator_list, node.args])
            case ast.ClassDef() | ast.Lambda():
                found.bound |= {node.name} if is_own and isinstance(node, ast.ClassDef) else set()
                _scan(children, found, nested, is_own=False)
                continue
            case ast.comprehension():
                _scan([node.target], found, nested, is_own=False)
                children = iter([node.iter, *node.ifs])
            case ast.For() | ast.While():
                _scan(children, found, nested, is_own=is_own, in_loop=True)
                continue
            case ast.Return():
                found.returns |= is_own
            case ast.Yield() | ast.YieldFrom():
                found.yields |= is_own
            case ast.Break() | ast.Continue():
                found.jumps |= is_own and not in_loop
        _scan(children, found, nested, is_own=is_own, in_loop=in_loop)


def forget(node: ast.AST, scope: Scope, reason: str, seen: set[int] | None = None) -> None:
    """`node` may have run in `scope`, wholly, partly, or any number of times."""
    seen = set() if seen is None else seen
    effects, runtime = effects_of(node), scope.runtime
    for name in effects.named:
        # An import is followed only if something here could change what it names.
        value = (
            scope.lookup(name) if effects.mutates or not _is_library_import(scope, name) else None
        )
        members = [attribute for owner, attribute in effects.attributes if owner == name]
        if isinstance(value, Module):
            reached = [] if value.is_library else [value.own(member) for member in members]
        else:
            reached = [
                value,
                *(value.find(member) for member in members if isinstance(value, Class)),
            ]
        for item in reached:
            if isinstance(item, Function):
                forget_call(item, reason, seen)
            if effects.mutates or isinstance(item, Stream):
                invalidate_value(runtime, item, reason, seen)
            elif isinstance(item, list | dict | set | tuple):
                runtime.leaked.append(item)
    for name in effects.declared:
        declaring_scope(scope, name).bind(name, Unknown(reason))
    for name in effects.bound:
        if isinstance(earlier := scope.names.get(name), list | dict | set):
            runtime.leaked.append(earlier)
        scope.bind(name, Unknown(reason))
    if effects.hides_fixtures and not scope.is_function:
        scope.hidden_fixtures = reason
    if effects.adds_names or effects.executes:
        open_namespaces(scope, reason, wholly=effects.executes)


def _is_library_import(scope: Scope, name: str) -> bool:
    return scope.module.is_library and bool(getattr(scope.module.names.get(name), "origin", None))


def declaring_scope(scope: Scope, name: str) -> Scope:
    outer = scope.parent
    while outer and outer.is_function and name not in outer.names:
        outer = outer.parent
    return outer or scope


def open_namespaces(scope: Scope, reason: str, *, wholly: bool = False) -> None:
    """Code that reaches for a namespace may write to its own, or to that of the module that called it."""
    for reached in (scope, scope.module, *scope.runtime.importing[-1:]):
        reached.open = reached.open or reason
        reached.hidden_fixtures = reached.hidden_fixtures or (
            reason if "fixture(" in reached.module.source else None
        )
        if wholly and not reached.module.is_library:
            reached.doubt = reached.doubt or reason


def forget_call(function: Function, reason: str, seen: set[int] | None = None) -> None:
    """The function may have been called."""
    seen = set() if seen is None else seen
    if id(function.node) not in seen and not function.scope.module.is_library:
        seen.add(id(function.node))
        frame = Scope(function.scope.runtime, function.scope, is_function=True)
        arguments = function.node.args
        for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs):
            frame.names[argument.arg] = function.defaults.get(argument.arg)
        forget(function.node, frame, reason, seen)


def invalidate_value(
    runtime: Runtime, value: Any, reason: str, seen: set[int] | None = None
) -> None:
    """The value, or anything in it, may have been changed."""
    seen = set() if seen is None else seen
    pending = [value]
    while pending:
        value = pending.pop()
        if value is None or type(value) in (str, int, float, bool) or id(value) in seen:
            continue
        seen.add(id(value))
        match value:
            case list() | set() | dict():
                runtime.spoil_container(value, reason)
                pending += value.values() if isinstance(value, dict) else value
            case tuple():
                pending += value
            case Param():
                pending += value.values
            case Stream():
                value.items = None
            case Opaque(name=None, text=None) | Native(name=None):
                value.may_be_renamed = True
            case Unknown() if type(value) is Unknown:
                pending += runtime.leaked
                runtime.leaked = []
            case Function() | Model():
                value.doubt = reason
            case Class():
                value.body.doubt = reason
                pending += (
                    item
                    for item in value.body.names.values()
                    if isinstance(item, list | dict | set)
                )
