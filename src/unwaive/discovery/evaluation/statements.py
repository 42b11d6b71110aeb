"""Executes statements. A branch or loop that cannot be decided is not entered; all that it touches is forgotten."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from unwaive.discovery.evaluation import attributes, definitions, expressions, invalidation
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.expressions import assign, evaluate
from unwaive.discovery.evaluation.values import (
    ABSENT,
    External,
    Function,
    Lazy,
    Module,
    Scope,
    Stream,
    Undecided,
    Unknown,
)


@dataclass
class Jump:
    """A `return`, `break` or `continue` on its way out."""

    kind: type
    value: Any = None


class Abandoned(Exception):
    """It cannot be known where execution goes on, so the loop or function around it is forgotten whole."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


def run_block(block: list[ast.stmt], scope: Scope) -> Jump | None:
    for statement in block:
        if jump := run(statement, scope):
            return jump
    return None


def run_namespace(block: list[ast.stmt], scope: Scope) -> None:
    """The body of a module or class. Each statement has a budget of its own, and costs no other its answer."""
    for statement in block:
        if scope.parent and scope.parent.is_function:
            run(statement, scope)
        elif isinstance(
            failure := scope.runtime.within_budget(partial(run, statement, scope)), Unknown
        ):
            invalidation.forget(
                ast.Module([statement], []), scope, f"{failure.reason} at {scope.where(statement)}"
            )
            if isinstance(statement, ast.Raise):
                scope.doubt = f"`raise` at {scope.where(statement)}"


def run(statement: Any, scope: Scope) -> Jump | None:
    scope.runtime.spend(1)
    try:
        return _HANDLERS.get(type(statement), _unsupported)(statement, scope)
    except Undecided as error:
        effects = invalidation.effects_of(statement)
        if effects.returns or effects.yields or effects.jumps:
            raise Abandoned(error.reason) from None
        invalidation.forget(
            ast.Module([statement], []), scope, f"{error} ({scope.where(statement)})"
        )
        return None


def _unsupported(statement: ast.stmt, scope: Scope) -> None:
    raise Undecided(f"a `{type(statement).__name__.lower()}` block")


def _expression(statement: ast.Expr, scope: Scope) -> None:
    if isinstance(statement.value, ast.Call):
        expressions.call(statement.value, scope, is_statement=True)
    else:
        evaluate(statement.value, scope)


def _assign(statement: ast.Assign | ast.AnnAssign, scope: Scope) -> None:
    if statement.value:
        value = evaluate(statement.value, scope)
        for target in (
            statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        ):
            assign(target, value, scope)


def _augment(statement: ast.AugAssign, scope: Scope) -> None:
    runtime, current, change = (
        scope.runtime,
        evaluate(statement.target, scope),
        evaluate(statement.value, scope),
    )
    if isinstance(current, list) and isinstance(statement.op, ast.Add):
        runtime.call(attributes.get(runtime, current, "extend"), [change])
        result = current
    elif isinstance(current, list | dict | set):
        raise Undecided("a change in place")
    else:
        result = ops.binary(runtime, type(statement.op), current, change)
    assign(statement.target, result, scope)


def _delete(statement: ast.Delete, scope: Scope) -> None:
    for target in statement.targets:
        if isinstance(target, ast.Subscript):
            expressions.change_item(target, scope)
        elif isinstance(target, ast.Name) and target.id in scope.names:
            del scope.names[target.id]
        else:
            assign(target, Unknown(f"`del` at {scope.where(statement)}"), scope)


def _if(statement: ast.If, scope: Scope) -> Jump | None:
    return run_block(
        statement.body
        if ops.truth(scope.runtime, evaluate(statement.test, scope))
        else statement.orelse,
        scope,
    )


def _loop(statement: ast.For | ast.While, scope: Scope) -> Jump | None:
    runtime = scope.runtime
    source = evaluate(statement.iter, scope) if isinstance(statement, ast.For) else ()
    items = ops.items_of(runtime, source)
    position = 0
    try:
        while (
            position < len(items)
            if isinstance(statement, ast.For)
            else ops.truth(runtime, evaluate(statement.test, scope))
        ):
            if isinstance(statement, ast.For):
                assign(statement.target, items[position], scope)
                position += 1
            jump = run_block(statement.body, scope)
            if isinstance(source, list) and len(source) != len(items):
                raise Undecided("a list that changes while it is read")
            if jump and jump.kind is not ast.Continue:
                return jump if jump.kind is ast.Return else None
    except Abandoned as error:
        raise Undecided(error.reason) from None
    return run_block(statement.orelse, scope)


def _with(statement: ast.With, scope: Scope) -> Jump | None:
    """Any other context manager may swallow an exception, and with it the rest of the block."""
    for item in statement.items:
        called = (
            evaluate(item.context_expr.func, scope)
            if isinstance(item.context_expr, ast.Call)
            else None
        )
        if item.optional_vars or not (
            isinstance(called, External) and called.reason == "warnings.catch_warnings"
        ):
            _unsupported(statement, scope)
    return run_block(statement.body, scope)


def _raise(statement: ast.Raise, scope: Scope) -> None:
    raise Abandoned("an exception")


def _declare(statement: ast.Global | ast.Nonlocal, scope: Scope) -> None:
    for name in statement.names:
        scope.outer[name] = (
            scope.module
            if isinstance(statement, ast.Global)
            else invalidation.declaring_scope(scope, name)
        )


def _import(statement: ast.Import, scope: Scope) -> None:
    for alias in statement.names:
        name = alias.name if alias.asname else alias.name.partition(".")[0]
        scope.bind(
            alias.asname or name,
            Lazy(partial(scope.runtime.import_module, name, 0, scope.module), origin=bytes),
        )


def _import_from(statement: ast.ImportFrom, scope: Scope) -> None:
    runtime, module = scope.runtime, scope.module
    source = Lazy(partial(runtime.import_module, statement.module or "", statement.level, module))
    origin = partial(runtime.text_of, statement.module or "", statement.level, module)

    def member(name: str) -> Any:
        value = attributes.get(runtime, source.force(), name)
        return Unknown(f"the import of {name}") if value is ABSENT else value

    for alias in statement.names:
        if alias.name != "*":
            scope.bind(alias.asname or alias.name, Lazy(partial(member, alias.name), origin=origin))
            continue
        module.stars.append((source, set(module.names)))
        if not module.is_library and not (
            isinstance(starred := source.force(), Module) and not starred.open
        ):
            module.open = module.open or f"the star import at {scope.where(statement)}"
            module.foreign_star = True


def run_function(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    runtime, node = function.scope.runtime, function.node
    frame = Scope(
        runtime, function.scope, is_function=True, names=_bound_arguments(function, args, kwargs)
    )
    if isinstance(node, ast.Lambda):
        return evaluate(node.body, frame)
    is_generator = invalidation.effects_of(node).yields
    frame.yielded = [] if is_generator else None
    try:
        jump = run_block(node.body, frame)
    except Abandoned as error:
        invalidation.forget(node, frame, f"{node.name}() at {frame.where(node)}")
        return Unknown(error.reason)
    return Stream(frame.yielded) if is_generator else jump and jump.value


def _bound_arguments(
    function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    signature = function.node.args
    positional = [argument.arg for argument in (*signature.posonlyargs, *signature.args)]
    declared = {*positional, *(argument.arg for argument in signature.kwonlyargs)}
    extra = {name: value for name, value in kwargs.items() if name not in declared}
    names = (
        function.defaults
        | dict(zip(positional, args, strict=False))
        | {k: kwargs[k] for k in declared & {*kwargs}}
    )
    if (
        declared - names.keys()
        or (extra and not signature.kwarg)
        or (args[len(positional) :] and not signature.vararg)
    ):
        raise Undecided("a call with the wrong arguments")
    if signature.vararg:
        names[signature.vararg.arg] = tuple(args[len(positional) :])
    if signature.kwarg:
        names[signature.kwarg.arg] = extra
    return names


_HANDLERS: dict[type, Callable[[Any, Scope], Jump | None]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _assign,
    ast.AugAssign: _augment,
    ast.Delete: _delete,
    ast.If: _if,
    ast.For: _loop,
    ast.While: _loop,
    ast.With: _with,
    ast.Raise: _raise,
    ast.Global: _declare,
    ast.Nonlocal: _declare,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.Return: lambda statement, scope: Jump(
        ast.Return, statement.value and evaluate(statement.value, scope)
    ),
    **dict.fromkeys((ast.Break, ast.Continue), lambda statement, _: Jump(type(statement))),
    **dict.fromkeys((ast.Pass, ast.Assert), lambda *_: None),
    **dict.fromkeys(
        (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
        partial(definitions.define, run_block=run_namespace),
    ),
}
