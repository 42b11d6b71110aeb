"""Python's operations on values. Each gives the true result or raises Undecided."""

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from unwaive.discovery.evaluation.values import (
    MAX_ITEMS,
    MODULE_NAME,
    Class,
    EnumMember,
    Fixture,
    Function,
    Mark,
    Model,
    Module,
    Native,
    Opaque,
    OutOfBudget,
    Param,
    Runtime,
    Stream,
    Undecided,
    Unknown,
    View,
)

ATOMS = (str, int, float, bool, bytes, complex, type(None))
_OBJECTS = (Function, Class, Module, Native, Mark, Fixture, Model, EnumMember)
_LONGEST_TEXT = 100_000
_MAX_BITS = 4096
_WIDE_FIELD = re.compile(r"\d{4}|\*|\{[^}]*\{")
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
_ORDER: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def undecided(*values: Any) -> Undecided:
    return Undecided(
        next((value.reason for value in values if isinstance(value, Unknown)), "an operation")
    )


def checked(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Applies one of Python's own functions, to values that are safe for it."""
    try:
        result = function(*args, **kwargs)
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise Undecided(f"an operation that raises {type(error).__name__}") from None
    if isinstance(result, str | bytes | list | tuple) and len(result) > _LONGEST_TEXT:
        raise OutOfBudget
    if isinstance(result, int) and result.bit_length() > _MAX_BITS:
        raise OutOfBudget
    return result


def intact(runtime: Runtime, value: Any) -> Any:
    if type(value) in (list, dict, set) and (reason := runtime.is_spoiled(value)):
        raise Undecided(reason)
    return value


def plain(runtime: Runtime, value: Any, *, objects: bool = False, sets: bool = False) -> Any:
    """The value, if it is data all the way down. `objects` admits things that are equal only to themselves."""
    pending = [value]
    while pending:
        item = pending.pop()
        kind = type(item)
        if kind in ATOMS or kind is range or kind is slice or (objects and kind in _OBJECTS):
            runtime.spend(len(item) // 100 if kind is str else 0)
        elif kind in (tuple, list, dict) or (kind is set and (sets or objects)):
            runtime.spend(len(intact(runtime, item)) + 1)
            pending += item.items() if kind is dict else item
        elif not (objects and kind is Opaque and item.text):
            raise undecided(item)
    return value


def key(runtime: Runtime, value: Any) -> Any:
    checked(hash, plain(runtime, value, objects=True))
    return value


def items_of(runtime: Runtime, value: Any, *, any_order: bool = False) -> list[Any]:
    """A set's order changes from run to run, so it is there only for those who do not mind."""
    if isinstance(value, Stream):
        items, value.items = value.items, None
        if items is None:
            raise Undecided("an iterator that is used twice")
        return items
    if isinstance(value, View):
        value = list(getattr(intact(runtime, value.owner), value.part)())
    if isinstance(value, Class) and value.derives_from("enum.Enum") and not value.body.doubt:
        return [member for member in value.body.names.values() if isinstance(member, EnumMember)]
    if not isinstance(value, list | tuple | dict | set | str | bytes | range):
        raise undecided(value)
    length = checked(len, intact(runtime, value))
    if isinstance(value, set) and length > 1 and not any_order:
        raise Undecided("the order of a set")
    if length > MAX_ITEMS:
        raise OutOfBudget
    runtime.spend(length // 4)
    return list(value)


def truth(runtime: Runtime, value: Any) -> bool:
    if isinstance(value, Unknown):
        raise undecided(value)
    return bool(intact(runtime, value.owner if isinstance(value, View) else value))


def text(runtime: Runtime, value: Any, convert: Callable[[Any], str] = str) -> str:
    if type(value) is Opaque and value.text and convert is not ascii:
        return value.text
    if type(value) is EnumMember and convert is str:
        return value.reason
    return str(checked(convert, plain(runtime, value)))


def formatted(runtime: Runtime, value: Any, specification: str) -> str:
    if not specification:
        return text(runtime, value)
    return str(checked(format, plain(runtime, value), narrow_format(specification)))


def narrow_format(template: Any) -> Any:
    """A huge field width would exhaust memory before the result could be measured."""
    if _WIDE_FIELD.search(str(template)):
        raise Undecided("a format that may be very wide")
    return template


def binary(runtime: Runtime, operation: type, left: Any, right: Any) -> Any:
    if operation not in _BINARY:
        raise undecided(left, right)
    if (
        isinstance(left, list | tuple | dict)
        or isinstance(right, list | tuple)
        or operation is ast.Mult
    ):
        if not all(
            isinstance(intact(runtime, side), (*ATOMS, list, tuple, dict)) for side in (left, right)
        ):
            raise undecided(left, right)
    else:
        plain(runtime, (left, right), sets=True)
    if operation is ast.Mod and isinstance(left, str | bytes):
        plain(runtime, right)
        narrow_format(left)
    _refuse_huge(operation, left, right)
    result = checked(_BINARY[operation], left, right)
    runtime.spend(len(result) // 4 if isinstance(result, list | tuple) else 0)
    return result


def _refuse_huge(operation: type, left: Any, right: Any) -> None:
    if operation in (ast.Pow, ast.LShift) and isinstance(left, int) and isinstance(right, int):
        size = right * (left.bit_length() if operation is ast.Pow else 1)
        if size > _MAX_BITS:
            raise Undecided("a very large number")
    if operation is ast.Mult:
        for sequence, times in ((left, right), (right, left)):
            is_repeat = isinstance(sequence, str | bytes | list | tuple) and isinstance(times, int)
            if is_repeat and len(sequence) * times > MAX_ITEMS:
                raise Undecided("a very long sequence")


def compare(runtime: Runtime, operation: type, left: Any, right: Any) -> bool:
    if operation in (ast.Is, ast.IsNot):
        return _is_same(left, right) == (operation is ast.Is)
    if operation in (ast.In, ast.NotIn):
        if not isinstance(right, str | bytes | range | dict | set):
            right = items_of(runtime, right)
        plain(
            runtime,
            (left, list(intact(runtime, right)) if isinstance(right, dict) else right),
            objects=True,
        )
        if isinstance(right, range) and not isinstance(left, int):
            raise undecided(left)
        return bool(checked(operator.contains, right, left)) == (operation is ast.In)
    if operation in (ast.Eq, ast.NotEq):
        if left is MODULE_NAME and right == "__main__":
            return operation is ast.NotEq
        plain(runtime, (left, right), objects=True)
        return bool(left == right) == (operation is ast.Eq)
    return bool(checked(_ORDER[operation], *plain(runtime, (left, right), sets=True)))


def _is_same(left: Any, right: Any) -> bool:
    is_known = all(
        not isinstance(side, Unknown) or isinstance(side, Opaque | EnumMember)
        for side in (left, right)
    )
    if is_known and any(
        side is None or isinstance(side, (bool, *_OBJECTS)) for side in (left, right)
    ):
        return left is right
    raise undecided(left, right)


def subscript(runtime: Runtime, value: Any, index: Any) -> Any:
    if isinstance(value, Param):
        value = (value.values, value.marks, value.id)
    if not isinstance(intact(runtime, value), list | tuple | dict | str | bytes | range):
        raise undecided(value, index)
    return checked(operator.getitem, value, plain(runtime, index, objects=isinstance(value, dict)))
