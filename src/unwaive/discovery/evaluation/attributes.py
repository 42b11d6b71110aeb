"""Reading and setting attributes."""

from functools import partial
from typing import Any

from unwaive.discovery.evaluation import invalidation, methods
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.effects import MUTATORS
from unwaive.discovery.evaluation.values import (
    ABSENT,
    Binding,
    Class,
    EnumMember,
    External,
    Function,
    Mark,
    Model,
    Module,
    Native,
    Opaque,
    Param,
    Runtime,
    Scope,
    Unknown,
)

_BUILT_IN_TYPES = (str, bytes, list, tuple, dict, set, int, float, type(None))
# The attributes that our own classes hold under the same names as the real ones.
_MIRRORED: dict[type, tuple[str, ...]] = {
    EnumMember: ("name", "value"),
    Param: ("values", "id", "marks"),
    Mark: ("name", "args", "kwargs"),
}
# Setting one of these changes the arguments that pytest sees.
_SIGNATURE_ATTRIBUTES = ("__signature__", "__wrapped__")


def get(runtime: Runtime, owner: Any, name: str) -> Any:
    """The value of `owner.name`. It is ABSENT only if there is surely no such attribute."""
    if isinstance(owner, External):
        return runtime.external(f"{owner.dotted_name}.{name}")
    if isinstance(owner, Module):
        return runtime.member_of(owner, name)
    if isinstance(owner, _BUILT_IN_TYPES):
        if not hasattr(owner, name):
            return ABSENT
        return Native(name, partial(methods.call, owner, name))
    if name in _MIRRORED.get(type(owner), ()):
        return getattr(owner, name)
    match owner:
        case Unknown():
            return _of_unknown(runtime, owner, name)
        case Class():
            return _of_class(owner, name)
        case Native():
            return _of_native(owner, name)
        case Function(doubt=None) | Model() if name in owner.attributes:
            return owner.attributes[name]
        case Function(doubt=None) if not name.startswith("__"):
            return ABSENT
    return unknown_attribute(name)


def unknown_attribute(name: str) -> Unknown:
    return Unknown(f"the attribute {name}")


def _of_unknown(runtime: Runtime, owner: Unknown, name: str) -> Any:
    if name == "__name__" and isinstance(owner, Opaque) and owner.name is not None:
        return owner.name
    if name in MUTATORS:
        invalidation.invalidate_value(runtime, owner, owner.reason)
    return Unknown(owner.reason)


def _of_class(owner: Class, name: str) -> Any:
    if name == "__name__":
        return owner.name
    if owner.body.doubt or name.startswith("__"):
        return unknown_attribute(name)
    value = owner.find(name)
    if isinstance(value, Function) and value.binding is Binding.CLASS:
        return Native(name, partial(_call_class_method, owner, value))
    if value is ABSENT and (owner.ancestors or owner.body.open):
        return Unknown(f"{owner.name}.{name}")
    return value


def _call_class_method(
    owner: Class, method: Function, /, runtime: Runtime, *args: Any, **kwargs: Any
) -> Any:
    return runtime.call(method, (owner, *args), kwargs)


def _of_native(owner: Native, name: str) -> Any:
    match owner.name, name:
        case str(), "__name__":
            return owner.name
        case "dict", "fromkeys":
            return Native(name, _dict_from_keys)
        case "chain", "from_iterable":
            return Native(name, partial(_chain_from_iterable, owner))
    return unknown_attribute(name)


def _dict_from_keys(runtime: Runtime, keys: Any, value: Any = None) -> dict[Any, Any]:
    return {ops.require_key(runtime, key): value for key in ops.items_of(runtime, keys)}


def _chain_from_iterable(chain: Native, runtime: Runtime, lists: Any) -> Any:
    return chain.run(runtime, *ops.items_of(runtime, lists))


def put(runtime: Runtime, owner: Any, name: Any, value: Any, where: str) -> None:
    """Does `setattr(owner, name, value)`. The name may be unknown."""
    runtime.changes += 1
    match owner, name:
        case Class(), "__name__" if isinstance(value, str):
            owner.name = value
        case Class(), _ if name != "__name__":
            _put_in_namespace(owner.body, name, value, where)
        case Module(), _ if name != "__name__":
            _put_in_namespace(owner, name, value, where)
        case Function(), str() if name not in _SIGNATURE_ATTRIBUTES:
            owner.attributes[name] = value
        case _:
            invalidation.invalidate_value(runtime, owner, f"an assignment at {where}")


def _put_in_namespace(scope: Scope, name: Any, value: Any, where: str) -> None:
    if not isinstance(name, str):
        scope.open = scope.open or f"setattr at {where}"
    elif scope.module in scope.runtime.importing[-1:]:
        scope.bind(name, value)
    else:
        # Who sees the new value depends on the order in which pytest imports the files.
        scope.bind(name, Unknown(f"an assignment from another module, at {where}"))
