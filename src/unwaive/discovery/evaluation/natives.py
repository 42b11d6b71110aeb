"""Models of the built-ins, for values that may hold unknown parts.

Each takes the Runtime, then the arguments of the call.
"""

import builtins
from collections.abc import Callable
from typing import Any

from unwaive.discovery.evaluation import attributes, iterators
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import (
    ABSENT,
    Binding,
    CallReason,
    Class,
    EnumMember,
    Function,
    Native,
    Opaque,
    Param,
    Runtime,
    Undecided,
    Unknown,
    View,
)

_Run = Callable[..., Any]

# Values of these types stand for themselves.
_DATA = (*ops.ATOMS, list, tuple, dict, set)
# The types that `isinstance` can be asked about.
_TESTABLE_TYPES = (str, bytes, int, float, bool, complex, list, tuple, dict, set, range)
# What an Opaque or the member of a plain Enum is known not to be.
_NEVER_OPAQUE = (str, bytes, int, float, bool, Param)


def _model_on_data(function: _Run) -> _Run:
    """Models a function by calling the real one, when all its arguments are known."""

    def run(runtime: Runtime, *args: Any, **kwargs: Any) -> Any:
        ops.plain(runtime, args)
        ops.plain(runtime, kwargs)
        return ops.checked(function, *args, **kwargs)

    return run


def _model_binding(binding: Binding) -> _Run:
    """Models `staticmethod` or `classmethod`."""

    def run(_: Runtime, function: Any) -> Any:
        if isinstance(function, Function):
            return function.copy(binding=binding)
        return function

    return run


def _all(runtime: Runtime, items: Any) -> bool:
    return all(ops.truth(runtime, item) for item in ops.items_of(runtime, items))


def _any(runtime: Runtime, items: Any) -> bool:
    return any(ops.truth(runtime, item) for item in ops.items_of(runtime, items))


def _sum(runtime: Runtime, items: Any, start: Any = 0) -> Any:
    terms = ops.items_of(runtime, items)
    ops.plain(runtime, (terms, start))
    return ops.checked(sum, terms, start)


def _set(runtime: Runtime, items: Any = ()) -> set[Any]:
    members = ops.items_of(runtime, items, any_order=True)
    return {ops.require_key(runtime, member) for member in members}


def _dict(runtime: Runtime, source: Any = (), /, **kwargs: Any) -> dict[Any, Any]:
    return dict(ops.pairs_of(runtime, source), **kwargs)


def _len(runtime: Runtime, value: Any) -> int:
    if isinstance(value, View):
        value = value.owner
    if not isinstance(value, str | bytes | list | tuple | dict | set | range):
        raise ops.undecided(value)
    ops.require_intact(runtime, value)
    return int(ops.checked(len, value))


def _format(runtime: Runtime, value: Any, specification: Any = "") -> str:
    ops.plain(runtime, specification)
    return ops.format_value(runtime, value, specification)


def _isinstance(runtime: Runtime, value: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_isinstance(runtime, value, kind) for kind in kinds)
    if isinstance(kinds, Native) and kinds.kind:
        return _has_type(value, kinds.kind)
    if isinstance(kinds, Class) and isinstance(value, _DATA):
        return False
    raise ops.undecided(value, kinds)


def _has_type(value: Any, kind: type) -> bool:
    if isinstance(value, Opaque | EnumMember) and kind in _NEVER_OPAQUE:
        return False
    if isinstance(value, Param):
        return kind in (Param, tuple)
    if isinstance(value, (*_DATA, range, Function)):
        return isinstance(value, kind)
    raise ops.undecided(value)


def _getattr(runtime: Runtime, owner: Any, name: Any, default: Any = ABSENT) -> Any:
    if not isinstance(name, str):
        return Unknown("getattr")
    value = attributes.get(runtime, owner, name)
    if value is not ABSENT:
        return value
    if default is ABSENT:
        raise Undecided(f"the attribute {name}")
    return default


def _hasattr(runtime: Runtime, owner: Any, name: Any) -> bool:
    ops.plain(runtime, name)
    value = attributes.get(runtime, owner, name)
    if type(value) is Unknown or isinstance(owner, Unknown):
        raise ops.undecided(value)
    return value is not ABSENT


def _type(runtime: Runtime, value: Any) -> Any:
    if value is None:
        return Opaque("NoneType", name="NoneType")
    if not isinstance(value, _DATA):
        raise ops.undecided(value)
    return runtime.builtins[type(value).__name__]


def _callable(_: Runtime, value: Any) -> bool:
    if isinstance(value, Unknown):
        raise ops.undecided(value)
    return isinstance(value, Function | Class | Native)


_ON_DATA = (abs, chr, complex, divmod, float, hex, int, oct, ord, range, slice)
_MODELS: dict[str, _Run] = {
    **{function.__name__: _model_on_data(function) for function in _ON_DATA},
    **iterators.BUILTINS,
    "all": _all,
    "any": _any,
    "bool": lambda runtime, value=False: ops.truth(runtime, value),
    "callable": _callable,
    "classmethod": _model_binding(Binding.CLASS),
    "dict": _dict,
    "format": _format,
    "getattr": _getattr,
    "hasattr": _hasattr,
    "isinstance": _isinstance,
    "len": _len,
    "list": lambda runtime, items=(): ops.items_of(runtime, items),
    "object": lambda _: Opaque("an object"),
    "print": lambda *_, **__: None,
    "repr": lambda runtime, value: ops.to_text(runtime, value, repr),
    "set": _set,
    "staticmethod": _model_binding(Binding.STATIC),
    "str": lambda runtime, value="": ops.to_text(runtime, value),
    "sum": _sum,
    "tuple": lambda runtime, items=(): tuple(ops.items_of(runtime, items)),
    "type": _type,
}


def _model_of(name: str, real: Any) -> Native:
    """The model of a built-in. Of those not in _MODELS, little more than the name is known."""

    def make_opaque(*_: Any, **__: Any) -> Opaque:
        return Opaque(f"a {name}")

    def give_up(*_: Any, **__: Any) -> Any:
        raise Undecided(CallReason(f"{name}()"))

    is_exception = isinstance(real, type) and issubclass(real, BaseException)
    if is_exception or real is property:
        return Native(real.__name__, make_opaque)
    kind = real if real in _TESTABLE_TYPES else None
    return Native(real.__name__, _MODELS.get(name, give_up), kind)


def _model_builtins() -> dict[str, Native | Opaque]:
    models: dict[str, Native | Opaque] = {
        "Ellipsis": Opaque("...", text="Ellipsis"),
        "NotImplemented": Opaque("NotImplemented", text="NotImplemented"),
    }
    for name, real in vars(builtins).items():
        if not name.startswith("_") and callable(real) and hasattr(real, "__name__"):
            models[name] = _model_of(name, real)
    return models


BUILTINS = _model_builtins()
