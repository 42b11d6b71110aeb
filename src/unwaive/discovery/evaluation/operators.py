"""Python's operators on values. Each gives the true result or raises Undecided."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import (
    MAX_ITEMS,
    MODULE_NAME,
    EnumMember,
    Opaque,
    Param,
    Runtime,
    Undecided,
    Unknown,
)

_UNARY: dict[type, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_BINARY: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.BitXor: operator.xor,
}
_ORDERINGS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_SHALLOW_OPERANDS = (*ops.ATOMS, list, tuple, dict)
_SINGLETONS = (type(None), bool, *ops.OBJECTS)


def unary(runtime: Runtime, operation: type, value: Any) -> Any:
    if operation is ast.Not:
        return not ops.truth(runtime, value)
    ops.plain(runtime, value)
    return ops.checked(_UNARY[operation], value)


def binary(runtime: Runtime, operation: type, left: Any, right: Any) -> Any:
    if operation not in _BINARY:
        raise ops.undecided(left, right)
    has_container = isinstance(left, list | tuple | dict) or isinstance(right, list | tuple)
    if has_container or operation is ast.Mult:
        # Joining or repeating containers does not look at their items, which may be unknown.
        for operand in (left, right):
            ops.require_intact(runtime, operand)
            if not isinstance(operand, _SHALLOW_OPERANDS):
                raise ops.undecided(left, right)
    else:
        ops.plain(runtime, (left, right), sets=True)

    if operation is ast.Mod and isinstance(left, str | bytes):
        ops.plain(runtime, right)
        ops.refuse_wide_format(left)
    elif operation is ast.Mult:
        _refuse_long_repeat(left, right)
        _refuse_long_repeat(right, left)
    elif operation in (ast.Pow, ast.LShift):
        _refuse_large_number(operation, left, right)

    result = ops.checked(_BINARY[operation], left, right)
    if isinstance(result, list | tuple):
        runtime.spend(len(result) // ops.ITEMS_PER_STEP)
    return result


def _refuse_long_repeat(sequence: Any, times: Any) -> None:
    is_repeat = isinstance(sequence, str | bytes | list | tuple) and isinstance(times, int)
    if is_repeat and len(sequence) * times > MAX_ITEMS:
        raise Undecided("a very long sequence")


def _refuse_large_number(operation: type, left: Any, right: Any) -> None:
    if isinstance(left, int) and isinstance(right, int):
        bits = right * left.bit_length() if operation is ast.Pow else right
        if bits > ops.MAX_BITS:
            raise Undecided("a very large number")


def compare(runtime: Runtime, operation: type, left: Any, right: Any) -> bool:
    match operation:
        case ast.Eq:
            return _are_equal(runtime, left, right)
        case ast.NotEq:
            return not _are_equal(runtime, left, right)
        case ast.Is:
            return _are_identical(left, right)
        case ast.IsNot:
            return not _are_identical(left, right)
        case ast.In:
            return _is_in(runtime, left, right)
        case ast.NotIn:
            return not _is_in(runtime, left, right)
    ops.plain(runtime, (left, right), sets=True)
    return bool(ops.checked(_ORDERINGS[operation], left, right))


def _are_equal(runtime: Runtime, left: Any, right: Any) -> bool:
    if left is MODULE_NAME and right == "__main__":
        return False
    ops.plain(runtime, (left, right), objects=True)
    return bool(left == right)


def _are_identical(left: Any, right: Any) -> bool:
    """Decides `is`, but only for singletons: whether equal data is one object is up to Python."""
    for side in (left, right):
        if isinstance(side, Unknown) and not isinstance(side, Opaque | EnumMember):
            raise ops.undecided(left, right)
    if isinstance(left, _SINGLETONS) or isinstance(right, _SINGLETONS):
        return left is right
    raise ops.undecided(left, right)


def _is_in(runtime: Runtime, item: Any, container: Any) -> bool:
    if not isinstance(container, str | bytes | range | dict | set):
        container = ops.items_of(runtime, container)
    searched = container
    if isinstance(container, dict):
        # Only the keys need be known.
        searched = list(ops.require_intact(runtime, container))
    ops.plain(runtime, (item, searched), objects=True)
    if isinstance(container, range) and not isinstance(item, int):
        # Python would walk the whole range, however long.
        raise ops.undecided(item)
    return bool(ops.checked(operator.contains, container, item))


def subscript(runtime: Runtime, value: Any, index: Any) -> Any:
    """`value[index]`."""
    if isinstance(value, Param):
        # In pytest it is a named tuple.
        value = (value.values, value.marks, value.id)
    ops.require_intact(runtime, value)
    if not isinstance(value, list | tuple | dict | str | bytes | range):
        raise ops.undecided(value, index)
    ops.plain(runtime, index, objects=isinstance(value, dict))
    return ops.checked(operator.getitem, value, index)
