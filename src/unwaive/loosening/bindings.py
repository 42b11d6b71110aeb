"""The statements and marks by which a name gets its value."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache

from unwaive.loosening.syntax import Function, is_within, name_of

RETURNED = "return"  # in place of a name, for what a function gives
_ADDING = ("append", "add", "extend")


class How(Enum):
    ASSIGNED = auto()
    LOOPED = auto()  # it takes each item of the value
    UPDATED = auto()  # as by `+=`
    ADDED_TO = auto()  # as by `append`


@dataclass(frozen=True)
class Branch:
    """One side of an `if`."""

    statement: ast.If
    is_else: bool

    def holds(self, node: ast.expr) -> bool:
        block = self.statement.orelse if self.is_else else self.statement.body
        return any(is_within(node, statement) for statement in block)


@dataclass(frozen=True)
class Binding:
    """One place where a name gets a value."""

    how: How
    value: ast.expr
    line_of_code: ast.AST
    positions: tuple[int, ...] = ()  # where the name stands in a target that is unpacked
    branches: tuple[Branch, ...] = ()  # those around it


@lru_cache(maxsize=4096)
def bindings_in(scope: ast.AST) -> dict[str, list[Binding]]:
    """Those of a function, a class or one statement, in order. Names are as in `a` and `self.a`."""
    by_name = defaultdict(list)
    statements = scope.body if isinstance(scope, Function | ast.ClassDef) else [scope]
    for statement in statements:
        for name, binding in _bindings_below(statement, ()):
            by_name[name].append(binding)
    return dict(by_name)


def _bindings_below(node: ast.AST, branches: tuple[Branch, ...]) -> Iterator[tuple[str, Binding]]:
    if isinstance(node, Function | ast.Lambda | ast.ClassDef):
        return
    for name, binding in _bindings_of(node):
        yield name, replace(binding, branches=branches)
    for child in ast.iter_child_nodes(node):
        inner = branches
        if isinstance(node, ast.If) and child is not node.test:
            inner = (*branches, Branch(node, is_else=child in node.orelse))
        yield from _bindings_below(child, inner)


def _bindings_of(node: ast.AST) -> Iterator[tuple[str, Binding]]:
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                yield from unpack(target, Binding(How.ASSIGNED, value, node))
        case (
            ast.AnnAssign(target=target, value=ast.expr() as value)
            | ast.NamedExpr(target=target, value=value)
            | ast.withitem(optional_vars=ast.expr() as target, context_expr=value)
        ):
            yield from unpack(target, Binding(How.ASSIGNED, value, node))
        case ast.AugAssign(target=target, value=value):
            yield from unpack(target, Binding(How.UPDATED, value, node))
        case ast.For(target, value) | ast.AsyncFor(target, value):
            yield from unpack(target, Binding(How.LOOPED, value, value))
        case ast.Expr(ast.Call(ast.Attribute(target, method), [value])) if method in _ADDING:
            yield from unpack(target, Binding(How.ADDED_TO, value, node))
        case ast.Return(ast.expr() as value) | ast.Yield(ast.expr() as value):
            yield RETURNED, Binding(How.ASSIGNED, value, node)


def unpack(target: ast.expr, binding: Binding) -> Iterator[tuple[str, Binding]]:
    """Each name in the target, with its share of the binding."""
    if isinstance(target, ast.Name | ast.Attribute):
        yield ast.unparse(target), binding
    elif isinstance(target, ast.Tuple | ast.List):
        for position, inner in enumerate(target.elts):
            yield from unpack(inner, replace(binding, positions=(*binding.positions, position)))
    elif isinstance(target, ast.Subscript):
        yield from unpack(target.value, replace(binding, how=How.ADDED_TO))


def parametrized(owner: ast.stmt, name: str) -> Binding | None:
    """The cases that a `parametrize` mark gives to a parameter."""
    for mark in getattr(owner, "decorator_list", ()):
        if not isinstance(mark, ast.Call) or not name_of(mark).startswith("parametrize"):
            continue
        arguments = [*mark.args, *(keyword.value for keyword in mark.keywords)]
        names = _parameter_names(arguments[0]) if len(arguments) > 1 else []
        if name in names:
            positions = (names.index(name),) if len(names) > 1 else ()
            return Binding(How.LOOPED, arguments[1], mark, positions)
    return None


def _parameter_names(node: ast.expr) -> list[str]:
    texts = [str(each.value) for each in ast.walk(node) if isinstance(each, ast.Constant)]
    return " ".join(texts).replace(",", " ").split()


def defaults_of(function: Function) -> dict[str, ast.expr | None]:
    """Every named parameter, with its default if it has one."""
    signature = function.args
    positional = signature.posonlyargs + signature.args
    # Defaults belong to the last of the positional parameters.
    lacking: list[ast.expr | None] = [None] * (len(positional) - len(signature.defaults))
    defaults = [*lacking, *signature.defaults, *signature.kw_defaults]
    names = [parameter.arg for parameter in positional + signature.kwonlyargs]
    return dict(zip(names, defaults, strict=True))


def arguments_for(function: Function, call: ast.Call) -> dict[str, ast.expr]:
    """What the call passes, by parameter."""
    names = [name for name in defaults_of(function) if name not in ("self", "cls")]
    arguments = {}
    for name, argument in zip(names, call.args, strict=False):
        if isinstance(argument, ast.Starred):
            break
        arguments[name] = argument
    return arguments | {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
