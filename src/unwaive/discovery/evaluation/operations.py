"""The basic ways to read a value. Each gives the true result or raises Undecided."""

import re
from collections.abc import Callable
from typing import Any

from unwaive.discovery.evaluation.values import (
    MAX_ITEMS,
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
    Runtime,
    Stream,
    Undecided,
    Unknown,
    View,
)

ATOMS = (str, int, float, bool, bytes, complex, type(None))
# Each of these is equal only to itself.
OBJECTS = (Function, Class, Module, Native, Mark, Fixture, Model, EnumMember)
MAX_BITS = 4096
ITEMS_PER_STEP = 4  # when they are copied

_CHARACTERS_PER_STEP = 100
_MAX_RESULT_LENGTH = 100_000
_DATA_WITHOUT_PARTS = frozenset([*ATOMS, range, slice])
_ITERABLES = (list, tuple, dict, set, str, bytes, range)
# A width of four digits or more, or one that is taken from an argument.
_WIDE_FIELD = re.compile(r"\d{4}|\*|\{[^}]*\{")


def undecided(*values: Any) -> Undecided:
    """The error to raise when an operation cannot handle these values. It blames an unknown one."""
    for value in values:
        if isinstance(value, Unknown):
            return Undecided(value.reason)
    return Undecided("an operation")


def checked(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Applies one of Python's own functions, to values that are safe for it.

    Its errors become Undecided, and a huge result OutOfBudget.
    """
    try:
        result = function(*args, **kwargs)
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise Undecided(f"an operation that raises {type(error).__name__}") from None
    if isinstance(result, str | bytes | list | tuple) and len(result) > _MAX_RESULT_LENGTH:
        raise OutOfBudget
    if isinstance(result, int) and result.bit_length() > MAX_BITS:
        raise OutOfBudget
    return result


def require_intact(runtime: Runtime, value: Any) -> Any:
    """Returns the value, unless it is a spoiled container. What it holds is not looked at."""
    if type(value) in (list, dict, set) and (reason := runtime.is_spoiled(value)):
        raise Undecided(reason)
    return value


def plain(runtime: Runtime, value: Any, *, objects: bool = False, sets: bool = False) -> Any:
    """Returns the value, if it is data all the way down.

    `sets` admits sets, whose order is not known. `objects` admits those too, and things that are
    equal only to themselves.
    """
    admits_sets = sets or objects
    pending = [value]
    while pending:
        item = pending.pop()
        kind = type(item)
        if kind is str:
            runtime.spend(len(item) // _CHARACTERS_PER_STEP)
        elif kind in _DATA_WITHOUT_PARTS:
            continue
        elif kind in (tuple, list, dict) or (kind is set and admits_sets):
            require_intact(runtime, item)
            runtime.spend(len(item) + 1)
            pending += item.items() if kind is dict else item
        elif not (objects and _equals_only_itself(item)):
            raise undecided(item)
    return value


def _equals_only_itself(value: Any) -> bool:
    if type(value) is Opaque:
        return bool(value.text)
    return type(value) in OBJECTS


def require_key(runtime: Runtime, value: Any) -> Any:
    """Returns the value, if it can be the key of a dict or the member of a set."""
    plain(runtime, value, objects=True)
    checked(hash, value)
    return value


def items_of(runtime: Runtime, value: Any, *, any_order: bool = False) -> list[Any]:
    """What iterating over the value gives. An iterator is used up by this.

    A set's order changes from run to run, so its items are only for those who accept `any_order`.
    """
    if isinstance(value, Stream):
        return _use_up(value)
    if isinstance(value, Class):
        return _enum_members(value)
    if isinstance(value, View):
        require_intact(runtime, value.owner)
        method = getattr(value.owner, value.method_name)
        value = list(method())
    if not isinstance(value, _ITERABLES):
        raise undecided(value)
    require_intact(runtime, value)
    length = checked(len, value)
    if isinstance(value, set) and length > 1 and not any_order:
        raise Undecided("the order of a set")
    if length > MAX_ITEMS:
        raise OutOfBudget
    runtime.spend(length // ITEMS_PER_STEP)
    return list(value)


def _use_up(stream: Stream) -> list[Any]:
    items = stream.items
    if items is None:
        raise Undecided("an iterator that is used twice")
    stream.items = None
    return items


def _enum_members(enum: Class) -> list[EnumMember]:
    if enum.body.doubt or not enum.derives_from("enum.Enum"):
        raise undecided(enum)
    return [value for value in enum.body.names.values() if isinstance(value, EnumMember)]


def pairs_of(runtime: Runtime, source: Any) -> list[tuple[Any, Any]]:
    """The keys and values that `dict(source)` would hold."""
    if isinstance(source, dict):
        require_intact(runtime, source)
        return list(source.items())
    pairs = [items_of(runtime, pair) for pair in items_of(runtime, source)]
    return [(require_key(runtime, key), value) for key, value in pairs]


def truth(runtime: Runtime, value: Any) -> bool:
    """`bool(value)`."""
    if isinstance(value, Unknown):
        raise undecided(value)
    if isinstance(value, View):
        value = value.owner
    return bool(require_intact(runtime, value))


def to_text(runtime: Runtime, value: Any, convert: Callable[[Any], str] = str) -> str:
    """`convert(value)`, where that is `str`, `repr` or `ascii`."""
    if type(value) is Opaque and value.text and convert is not ascii:
        return value.text
    if type(value) is EnumMember and convert is str:
        return value.text
    plain(runtime, value)
    return str(checked(convert, value))


def format_value(runtime: Runtime, value: Any, specification: str) -> str:
    """`format(value, specification)`."""
    if not specification:
        return to_text(runtime, value)
    plain(runtime, value)
    refuse_wide_format(specification)
    return str(checked(format, value, specification))


def refuse_wide_format(template: Any) -> None:
    """Raises Undecided if a field may be so wide that memory runs out before it can be measured."""
    if _WIDE_FIELD.search(str(template)):
        raise Undecided("a format that may be very wide")
