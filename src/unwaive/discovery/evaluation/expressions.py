"""Evaluates expressions. Whatever cannot be known becomes Unknown, with the reason."""

import ast
import operator
from collections.abc import Callable, Iterator
from typing import Any

from unwaive.discovery.evaluation import attributes, invalidation
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import (
    ABSENT,
    Class,
    External,
    Function,
    Native,
    Opaque,
    Scope,
    Stream,
    Undecided,
    Unknown,
)

_UNARY: dict[type, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}
# When one of these is given up, parts of it have not been evaluated.
_SHORT_CIRCUITING = (
    ast.IfExp,
    ast.BoolOp,
    ast.ListComp,
    ast.SetComp,
    ast.DictComp,
    ast.GeneratorExp,
    ast.Call,
)
_ELLIPSIS = Opaque("...", text="Ellipsis")


def evaluate(node: Any, scope: Scope) -> Any:
    if type(node) is ast.Constant:
        return _ELLIPSIS if node.value is ... else node.value
    try:
        return (_HANDLERS.get(type(node)) or _unsupported)(node, scope)
    except Undecided as error:
        if isinstance(node, _SHORT_CIRCUITING):
            invalidation.forget(node, scope, f"the expression at {scope.where(node)}")
        return Unknown(error.reason)


def _unsupported(node: ast.expr, scope: Scope) -> Any:
    raise Undecided(f"the expression at {scope.where(node)}")


def elements(nodes: list[ast.expr], scope: Scope) -> list[Any]:
    values = [evaluate(node.value if type(node) is ast.Starred else node, scope) for node in nodes]
    scope.runtime.spend(len(values) // 8)
    if not any(type(node) is ast.Starred for node in nodes):
        return values
    parts = zip(nodes, values, strict=True)
    return [
        item
        for n, v in parts
        for item in (ops.items_of(scope.runtime, v) if type(n) is ast.Starred else [v])
    ]


def arguments(node: ast.Call, scope: Scope) -> tuple[list[Any], dict[str, Any]]:
    args = elements(node.args, scope)
    kwargs: dict[str, Any] = {}
    for keyword in node.keywords:
        value = evaluate(keyword.value, scope)
        kwargs.update(
            [(keyword.arg, value)] if keyword.arg else attributes.pairs_of(scope.runtime, value)
        )
    return args, kwargs


def call(node: ast.Call, scope: Scope, *, is_statement: bool = False) -> Any:
    """Code that cannot be followed is trusted to leave its arguments alone, unless its result is thrown away."""
    runtime, callee = scope.runtime, evaluate(node.func, scope)
    args, kwargs = arguments(node, scope)
    name = callee.name if type(callee) is Native else None
    if name in ("globals", "locals", "exec") or (name == "vars" and not args):
        invalidation.open_namespaces(
            scope, f"{name}() at {scope.where(node)}", wholly=name == "exec"
        )
    elif name in ("setattr", "delattr") and len(args) >= 2:
        attributes.put(
            runtime,
            args[0],
            args[1],
            args[2] if args[2:] else Unknown("delattr"),
            scope.where(node),
        )
        return None
    result = runtime.call(callee, args, kwargs)
    if (
        isinstance(result, Unknown)
        and (is_statement or name in ("vars", "type"))
        and type(callee) is not Function
    ):
        reason = f"the call at {scope.where(node)}"
        invalidation.invalidate_value(runtime, (*args, *kwargs.values()), reason)
        if any(
            isinstance(argument, ast.Name) and argument.id == "__name__" for argument in node.args
        ):
            invalidation.open_namespaces(scope, reason)
        if (
            isinstance(callee, External)
            and callee.reason in ("pytest.skip", "sys.exit")
            and not scope.is_function
        ):
            scope.module.doubt = f"{callee.reason}() at {scope.where(node)}"
    return result


def _attribute(node: ast.Attribute, scope: Scope) -> Any:
    owner = evaluate(node.value, scope)
    if node.attr in ("_getframe", "currentframe", "__dict__") or (node.attr, type(owner)) == (
        "modules",
        External,
    ):
        reason = f"`{node.attr}` at {scope.where(node)}"
        if isinstance(owner, Class):
            owner.body.open = reason
        elif isinstance(owner, External | Scope):
            invalidation.open_namespaces(scope, reason)
    value = attributes.get(scope.runtime, owner, node.attr)
    return Unknown(f"the attribute {node.attr}") if value is ABSENT else value


def _dict(node: ast.Dict, scope: Scope) -> Any:
    pairs = [
        (key and evaluate(key, scope), evaluate(value, scope))
        for key, value in zip(node.keys, node.values, strict=True)
    ]
    result: dict[Any, Any] = {}
    try:
        for written, (key, value) in zip(node.keys, pairs, strict=True):
            result.update(
                [(ops.key(scope.runtime, key), value)]
                if written
                else attributes.pairs_of(scope.runtime, value)
            )
    except Undecided as error:
        return Opaque(error.reason)
    return result


def _sequence(kind: Callable[[list[Any]], Any]) -> Callable[[Any, Scope], Any]:
    def build(node: ast.List | ast.Tuple, scope: Scope) -> Any:
        try:
            return kind(elements(node.elts, scope))
        except Undecided as error:
            return Opaque(error.reason)

    return build


def _joined(node: ast.JoinedStr, scope: Scope) -> Any:
    return ops.checked(
        "".join, ops.plain(scope.runtime, [evaluate(part, scope) for part in node.values])
    )


def _formatted(node: ast.FormattedValue, scope: Scope) -> str:
    value = evaluate(node.value, scope)
    if node.conversion in _CONVERSIONS:
        value = ops.text(scope.runtime, value, _CONVERSIONS[node.conversion])
    specification = (
        ops.plain(scope.runtime, evaluate(node.format_spec, scope)) if node.format_spec else ""
    )
    return ops.formatted(scope.runtime, value, specification)


def _unary(node: ast.UnaryOp, scope: Scope) -> Any:
    value = evaluate(node.operand, scope)
    if isinstance(node.op, ast.Not):
        return not ops.truth(scope.runtime, value)
    return ops.checked(_UNARY[type(node.op)], ops.plain(scope.runtime, value))


def _boolean(node: ast.BoolOp, scope: Scope) -> Any:
    for operand in node.values[:-1]:
        value = evaluate(operand, scope)
        if ops.truth(scope.runtime, value) == isinstance(node.op, ast.Or):
            return value
    return evaluate(node.values[-1], scope)


def _compare(node: ast.Compare, scope: Scope) -> bool:
    left = evaluate(node.left, scope)
    for operation, operand in zip(node.ops, node.comparators, strict=True):
        right = evaluate(operand, scope)
        if not ops.compare(scope.runtime, type(operation), left, right):
            return False
        left = right
    return True


def _slice(node: ast.Slice, scope: Scope) -> slice:
    bounds = [part and evaluate(part, scope) for part in (node.lower, node.upper, node.step)]
    return slice(*ops.plain(scope.runtime, bounds))


def _named(node: ast.NamedExpr, scope: Scope) -> Any:
    value = evaluate(node.value, scope)
    scope.bind(node.target.id, value)
    if scope.is_function and scope.parent:  # From a comprehension it leaks outwards.
        scope.module.bind(node.target.id, Unknown(f"`:=` at {scope.where(node)}"))
    return value


def _yield(node: ast.Yield | ast.YieldFrom, scope: Scope) -> None:
    if scope.yielded is not None:
        value = node.value and evaluate(node.value, scope)
        try:
            scope.yielded += (
                [value] if isinstance(node, ast.Yield) else ops.items_of(scope.runtime, value)
            )
        except Undecided:
            scope.yielded = None


def enclosing(scope: Scope) -> Scope:
    """The scope that nested functions see: never a class's."""
    while scope.parent and not scope.is_function:
        scope = scope.parent
    return scope


def function_for(
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, scope: Scope
) -> Function:
    signature, defaults = node.args, {}
    if signature.defaults or signature.kw_defaults:
        positional = [*signature.posonlyargs, *signature.args]
        written = [*zip(reversed(positional), reversed(signature.defaults), strict=False)]
        written += zip(signature.kwonlyargs, signature.kw_defaults, strict=True)  # type: ignore[arg-type]
        defaults = {
            argument.arg: evaluate(default, scope) for argument, default in written if default
        }
    return Function(
        node, enclosing(scope), defaults, {"__name__": getattr(node, "name", "<lambda>")}
    )


def _rounds(generators: list[ast.comprehension], source: Any, inner: Scope) -> Iterator[None]:
    first, *rest = generators
    for item in ops.items_of(inner.runtime, source):
        inner.runtime.spend(1)
        assign(first.target, item, inner)
        if all(ops.truth(inner.runtime, evaluate(test, inner)) for test in first.ifs):
            yield from _rounds(rest, evaluate(rest[0].iter, inner), inner) if rest else [None]


def _comprehension(
    node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp, scope: Scope
) -> Any:
    inner = Scope(scope.runtime, enclosing(scope), is_function=True)
    rounds = _rounds(node.generators, evaluate(node.generators[0].iter, scope), inner)
    if isinstance(node, ast.DictComp):
        return {
            ops.key(scope.runtime, evaluate(node.key, inner)): evaluate(node.value, inner)
            for _ in rounds
        }
    items = [evaluate(node.elt, inner) for _ in rounds]
    if isinstance(node, ast.SetComp):
        return {ops.key(scope.runtime, item) for item in items}
    return items if isinstance(node, ast.ListComp) else Stream(items)


def assign(target: ast.expr, value: Any, scope: Scope) -> None:
    runtime = scope.runtime
    match target:
        case ast.Name():
            if isinstance(value, Stream) and not scope.is_function:
                value = Opaque(f"the iterator {target.id}, which its first reader uses up")
            scope.bind(target.id, value)
        case ast.Attribute():
            attributes.put(
                runtime, evaluate(target.value, scope), target.attr, value, scope.where(target)
            )
        case ast.Subscript():
            change_item(target, scope, value)
        case ast.Starred():
            assign(target.value, value, scope)
        case ast.Tuple() | ast.List():
            for element, item in zip(
                target.elts, _unpacked(target.elts, value, scope), strict=True
            ):
                assign(element, item, scope)


def change_item(target: ast.Subscript, scope: Scope, *value: Any) -> None:
    """Sets the item, or with no value deletes it."""
    runtime, owner, index = (
        scope.runtime,
        evaluate(target.value, scope),
        evaluate(target.slice, scope),
    )
    if isinstance(owner, list | dict):
        try:
            runtime.before_changing(owner)
            ops.checked(
                operator.setitem if value else operator.delitem,
                owner,
                ops.key(runtime, index),
                *value,
            )
        except Undecided as error:
            invalidation.invalidate_value(runtime, owner, error.reason)
    elif not isinstance(target.value, ast.Call):
        invalidation.invalidate_value(runtime, owner, f"the assignment at {scope.where(target)}")
    elif isinstance(index, str):  # As in `globals()["name"] = ...`.
        for namespace in (scope, scope.module):
            if index in namespace.names:
                namespace.bind(index, Unknown(f"the assignment at {scope.where(target)}"))


def _unpacked(targets: list[ast.expr], value: Any, scope: Scope) -> list[Any]:
    try:
        items = ops.items_of(scope.runtime, value)
    except Undecided as error:
        return [Unknown(error.reason)] * len(targets)
    star = next(
        (index for index, target in enumerate(targets) if isinstance(target, ast.Starred)), None
    )
    if star is not None and len(items) >= len(targets) - 1:
        end = len(items) - (len(targets) - star - 1)
        items = [*items[:star], items[star:end], *items[end:]]
    return (
        items if len(items) == len(targets) else [Unknown("an unpacking that fails")] * len(targets)
    )


_HANDLERS: dict[type, Callable[[Any, Scope], Any]] = {
    ast.Name: lambda node, scope: scope.lookup(node.id),
    ast.Attribute: _attribute,
    ast.Call: call,
    ast.List: _sequence(list),
    ast.Tuple: _sequence(tuple),
    ast.Set: lambda node, scope: {
        ops.key(scope.runtime, item) for item in elements(node.elts, scope)
    },
    ast.Dict: _dict,
    ast.JoinedStr: _joined,
    ast.FormattedValue: _formatted,
    ast.UnaryOp: _unary,
    ast.BinOp: lambda n, scope: ops.binary(
        scope.runtime, type(n.op), evaluate(n.left, scope), evaluate(n.right, scope)
    ),
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: lambda n, scope: evaluate(
        n.body if ops.truth(scope.runtime, evaluate(n.test, scope)) else n.orelse, scope
    ),
    ast.Subscript: lambda n, scope: ops.subscript(
        scope.runtime, evaluate(n.value, scope), evaluate(n.slice, scope)
    ),
    ast.Slice: _slice,
    ast.NamedExpr: _named,
    ast.Lambda: function_for,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), _comprehension),
}
