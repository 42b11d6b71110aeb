"""Assigns to names, attributes, items and tuples of these."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from unwaive.discovery.evaluation import attributes, invalidation
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import ABSENT, Opaque, Scope, Stream, Undecided, Unknown

# `expressions.evaluate`. It is passed in because comprehensions assign, so it depends on this file.
Evaluate = Callable[[ast.expr, Scope], Any]


def assign(evaluate: Evaluate, target: ast.expr, value: Any, scope: Scope) -> None:
    match target:
        case ast.Name():
            if isinstance(value, Stream) and not scope.is_function:
                value = Opaque(f"the iterator {target.id}, which its first reader uses up")
            scope.bind(target.id, value)
        case ast.Attribute():
            owner = evaluate(target.value, scope)
            attributes.put(scope.runtime, owner, target.attr, value, scope.where(target))
        case ast.Subscript():
            change_item(evaluate, target, value, scope)
        case ast.Starred():
            assign(evaluate, target.value, value, scope)
        case ast.Tuple() | ast.List():
            items = _unpack(target.elts, value, scope)
            for element, item in zip(target.elts, items, strict=True):
                assign(evaluate, element, item, scope)


def change_item(evaluate: Evaluate, target: ast.Subscript, value: Any, scope: Scope) -> None:
    """Sets `owner[index]`, or deletes it if the value is ABSENT."""
    runtime = scope.runtime
    owner = evaluate(target.value, scope)
    index = evaluate(target.slice, scope)
    if isinstance(owner, list | dict):
        try:
            runtime.before_changing(owner)
            ops.require_key(runtime, index)
            if value is ABSENT:
                ops.checked(operator.delitem, owner, index)
            else:
                ops.checked(operator.setitem, owner, index, value)
        except Undecided as error:
            invalidation.invalidate_value(runtime, owner, error.reason)
        return

    reason = f"the assignment at {scope.where(target)}"
    if not isinstance(target.value, ast.Call):
        invalidation.invalidate_value(runtime, owner, reason)
    elif isinstance(index, str):  # As in `globals()["name"] = ...`.
        for namespace in (scope, scope.module):
            if index in namespace.names:
                namespace.bind(index, Unknown(reason))


def _unpack(targets: list[ast.expr], value: Any, scope: Scope) -> list[Any]:
    """One value for each target. All are Unknown if the unpacking cannot be followed, or fails."""
    count = len(targets)
    try:
        items = ops.items_of(scope.runtime, value)
    except Undecided as error:
        return [Unknown(error.reason)] * count
    kinds = list(map(type, targets))
    if ast.Starred in kinds and len(items) >= count - 1:
        start = kinds.index(ast.Starred)
        targets_after_star = count - start - 1
        end = len(items) - targets_after_star
        items = [*items[:start], items[start:end], *items[end:]]
    if len(items) != count:
        return [Unknown("an unpacking that fails")] * count
    return items
