"""`def` and `class`: decorators, bases and the method resolution order."""

import ast
from collections.abc import Callable
from typing import Any

from unwaive.discovery.evaluation import expressions, invalidation
from unwaive.discovery.evaluation.expressions import evaluate
from unwaive.discovery.evaluation.values import (
    Class,
    EnumMember,
    External,
    Fixture,
    Function,
    Lazy,
    Mark,
    Native,
    Scope,
    Undecided,
    Unknown,
)

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
RunBlock = Callable[[list[ast.stmt], Scope], object]


def define(node: Definition, scope: Scope, run_block: RunBlock) -> None:
    if scope.module.is_library and not scope.is_function:
        scope.bind(
            node.name,
            Lazy(lambda: scope.runtime.within_budget(lambda: _value(node, scope, run_block))),
        )
    else:
        scope.bind(node.name, _value(node, scope, run_block))


def _value(node: Definition, scope: Scope, run_block: RunBlock) -> Any:
    decorators = [(written, evaluate(written, scope)) for written in node.decorator_list]
    value: Any = (
        _class(node, scope, run_block)
        if isinstance(node, ast.ClassDef)
        else expressions.function_for(node, scope)
    )
    for written, decorator in reversed(decorators):
        if isinstance(value, Unknown) and isinstance(decorator, Mark):
            continue
        result = scope.runtime.call(decorator, [value])
        if type(result) is Unknown and not isinstance(value, Unknown):
            result = _after_unknown_decorator(written, node, value, scope)
        value = result
    return value


def _after_unknown_decorator(
    written: ast.expr, node: Definition, value: Any, scope: Scope
) -> Unknown:
    name = ast.unparse(written.func if isinstance(written, ast.Call) else written)
    reason = f"the decorator {name} at {scope.where(written)}"
    scope.prefixes[node.name] = reason
    keywords = {keyword.arg or "" for keyword in getattr(written, "keywords", ())}
    if any(keyword.endswith(("name_func", "name_fn")) for keyword in keywords):
        scope.open = scope.open or reason
    if "autouse" in keywords or isinstance(value, Fixture):
        scope.hidden_fixtures = reason
    return Unknown(reason)


def _class(node: ast.ClassDef, scope: Scope, run_block: RunBlock) -> Class:
    written = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
    bases = [_base(evaluate(base, scope), base) for base in written]
    body = Scope(scope.runtime, expressions.enclosing(scope))
    made = Class(node.name, body, _linearised([base for base in bases if base]))
    run_block(node.body, body)
    for keyword in node.keywords:
        value = evaluate(keyword.value, scope)
        if isinstance(value, External) and value.reason == "abc.ABCMeta":
            made.ancestors.append(External("abc.ABC"))
        else:
            body.doubt = f"the {keyword.arg} of {node.name}"
    for base in made.lineage()[1:]:
        if isinstance(hook := base.body.names.get("__init_subclass__"), Function):
            body.doubt = f"__init_subclass__ of {base.name}"
            invalidation.forget_call(hook, body.doubt)
    if made.derives_from("enum.Enum"):
        _make_members(made)
    return made


def _base(value: Any, written: ast.expr) -> Any:
    if isinstance(value, Native) and value.name == "object":
        return None
    return value if isinstance(value, Class | External) else Unknown(ast.unparse(written))


def _linearised(bases: list[Any]) -> list[Any]:
    """C3, with an outside class identified by its name."""

    def identity(base: Any) -> object:
        return base.reason if isinstance(base, External) else base

    chains = [[base, *base.ancestors] if isinstance(base, Class) else [base] for base in bases] + [
        list(bases)
    ]
    order = []
    while chains := [chain for chain in chains if chain]:
        later = {identity(base) for chain in chains for base in chain[1:]}
        head = next((chain[0] for chain in chains if identity(chain[0]) not in later), None)
        if head is None:
            raise Undecided("bases that cannot be ordered")
        order.append(head)
        chains = [chain[1:] if identity(chain[0]) == identity(head) else chain for chain in chains]
    return order


def _make_members(made: Class) -> None:
    """Only for a plain Enum of distinct constants: mixins and aliases print differently."""
    names = made.body.names
    members = {
        name: value
        for name, value in names.items()
        if name[0] != "_" and not isinstance(value, Function | Lazy)
    }
    constants = {value for value in members.values() if isinstance(value, str | int)}
    is_plain = len(made.ancestors) == 1 and not any(name.startswith("__") for name in names)
    if is_plain and len(constants) == len(members):
        names.update(
            {
                name: EnumMember(f"{made.name}.{name}", name, value)
                for name, value in members.items()
            }
        )
    else:
        made.body.doubt = f"the enum {made.name}"
