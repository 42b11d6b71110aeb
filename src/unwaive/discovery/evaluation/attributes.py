"""Reading and setting attributes, and the methods of strings and containers."""

from dataclasses import replace
from functools import partial
from typing import Any

from unwaive.discovery.evaluation import invalidation
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import (
    ABSENT,
    Class,
    EnumMember,
    External,
    Function,
    Mark,
    Model,
    Module,
    Native,
    Opaque,
    OutOfBudget,
    Param,
    Runtime,
    Undecided,
    Unknown,
    View,
)

_TEXT_METHODS = frozenset(
    "capitalize casefold count decode encode endswith find format index isalnum isalpha isdigit islower isupper join "
    "lower lstrip partition removeprefix removesuffix replace rfind rpartition rsplit rstrip split splitlines "
    "startswith strip swapcase title upper".split()
)
_SET_METHODS = frozenset(
    ["union", "difference", "intersection", "copy", "add", "discard", "remove", "update"]
)
_MAX_TEXT_WORK = 5_000_000


def get(runtime: Runtime, owner: Any, name: str) -> Any:
    """ABSENT only when it surely is."""
    match owner:
        case External():
            return runtime.external(f"{owner.reason}.{name}")
        case Module():
            return runtime.member_of(owner, name)
        case EnumMember() if name in ("name", "value"):
            return getattr(owner, name)
        case Opaque(name=str()) | Native(name=str()) | Class() if name == "__name__":
            return owner.name
        case Native(name="dict") if name == "fromkeys":
            return Native(name, _from_keys)
        case Native(name="chain") if name == "from_iterable":
            return Native(
                name, lambda runtime, lists: owner.run(runtime, *ops.items_of(runtime, lists))
            )
        case Class() if not owner.body.doubt and not name.startswith("__"):
            return _of_class(owner, name)
        case Function(doubt=None) | Model() if name in owner.attributes:
            return owner.attributes[name]
        case Function(doubt=None) if not name.startswith("__"):
            return ABSENT
        case Param() if name in ("values", "id", "marks"):
            return getattr(owner, name)
        case Mark() if name in ("name", "args", "kwargs"):
            return getattr(owner, name)
        case str() | bytes() | list() | tuple() | dict() | set() | int() | float() | None:
            return (
                Native(name, partial(_call_method, owner, name)) if hasattr(owner, name) else ABSENT
            )
        case Unknown() if name in invalidation.MUTATORS:
            invalidation.invalidate_value(runtime, owner, owner.reason)
    return Unknown(owner.reason if isinstance(owner, Unknown) else f"the attribute {name}")


def _of_class(owner: Class, name: str) -> Any:
    value = owner.find(name)
    if isinstance(value, Function) and value.binding == "class":
        return Native(
            name, lambda runtime, *args, **kwargs: runtime.call(value, (owner, *args), kwargs)
        )
    if value is ABSENT and (owner.ancestors or owner.body.open):
        return Unknown(f"{owner.name}.{name}")
    return value


def put(runtime: Runtime, owner: Any, name: Any, value: Any, where: str) -> None:
    if isinstance(owner, Class) and name == "__name__" and isinstance(value, str):
        owner.name = value
    elif isinstance(owner, Class | Module) and name != "__name__":
        scope = owner.body if isinstance(owner, Class) else owner
        if not isinstance(name, str):
            scope.open = scope.open or f"setattr at {where}"
        else:
            is_own = scope.module in runtime.importing[-1:]
            scope.bind(
                name, value if is_own else Unknown(f"an assignment from another module, at {where}")
            )
    elif (
        isinstance(owner, Function)
        and isinstance(name, str)
        and name not in ("__signature__", "__wrapped__")
    ):
        owner.attributes[name] = value
    else:
        invalidation.invalidate_value(runtime, owner, f"an assignment at {where}")


def copy_of(function: Function, **changes: Any) -> Function:
    return replace(function, attributes=dict(function.attributes), **changes)


def _from_keys(runtime: Runtime, keys: Any, value: Any = None) -> dict[Any, Any]:
    return {ops.key(runtime, item): value for item in ops.items_of(runtime, keys)}


def pairs_of(runtime: Runtime, source: Any) -> list[tuple[Any, Any]]:
    if isinstance(source, dict):
        return list(ops.intact(runtime, source).items())
    pairs = [ops.items_of(runtime, pair) for pair in ops.items_of(runtime, source)]
    return [(ops.key(runtime, name), value) for name, value in pairs]


def _call_method(owner: Any, name: str, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(owner, str | bytes) and name in _TEXT_METHODS:
        return _text_method(runtime, owner, name, args, kwargs)
    if name not in invalidation.MUTATORS:
        return _container_method(runtime, ops.intact(runtime, owner), name, args, kwargs)
    runtime.before_changing(owner)
    try:
        return _container_method(runtime, owner, name, args, kwargs)
    except (Undecided, TypeError, ValueError) as error:
        reason = error.reason if isinstance(error, Undecided) else str(error)
        invalidation.invalidate_value(runtime, owner, reason)
        raise


def _text_method(
    runtime: Runtime, owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if name == "join":
        args = tuple(ops.items_of(runtime, argument) for argument in args)
    if name == "format" and (
        "." in "".join(part.partition("}")[0].partition(":")[0] for part in owner.split("{")[1:])
    ):
        raise Undecided("a format that reads attributes")
    ops.plain(runtime, (args, kwargs))
    if (
        len(ops.narrow_format(owner) if name == "format" else owner) * len(repr(args))
        > _MAX_TEXT_WORK
    ):
        raise OutOfBudget
    return ops.checked(getattr(owner, name), *args, **kwargs)


def _container_method(
    runtime: Runtime, owner: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    match owner, name:
        case list(), "append" | "copy" | "clear" | "reverse":
            pass
        case list(), "extend":
            args = tuple(ops.items_of(runtime, argument) for argument in args)
        case list(), "insert" | "pop":
            ops.plain(runtime, args[:1])
        case list() | tuple(), "remove" | "index" | "count":
            ops.plain(runtime, (owner, args), objects=True)
        case list(), "sort":
            owner[:] = runtime.builtins["sorted"].run(runtime, owner, **kwargs)
            return None
        case dict(), "keys" | "values" | "items":
            return View(owner, name)
        case dict(), "get" | "pop" | "setdefault" | "copy" | "clear":
            ops.key(runtime, args[:1])
        case dict(), "update":
            args = tuple(pairs_of(runtime, argument) for argument in args)
        case set(), _ if name in _SET_METHODS:
            ops.plain(runtime, args, objects=True)
        case _:
            raise Undecided(f"the method {name}")
    return ops.checked(getattr(owner, name), *args, **kwargs)
