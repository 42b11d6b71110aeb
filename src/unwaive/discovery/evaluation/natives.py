"""The built-ins and `itertools`, on values that may hold unknown parts."""

import builtins
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from unwaive.discovery.evaluation import attributes
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import (
    ABSENT,
    MAX_ITEMS,
    CallReason,
    Class,
    EnumMember,
    Function,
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

Run = Callable[..., Any]


def _stream(runtime: Runtime, items: Iterable[Any]) -> Stream:
    taken = []
    for item in items:
        taken.append(item)
        runtime.spend(1 + (len(item) // 8 if type(item) is tuple else 0))
        if len(taken) > MAX_ITEMS:
            raise OutOfBudget
    return Stream(taken)


def _on_data(function: Run) -> Run:
    return lambda runtime, *args, **kwargs: ops.checked(
        function, *ops.plain(runtime, args), **ops.plain(runtime, kwargs)
    )


def _rearranging(function: Run, sequences: int | None = 1) -> Run:
    """For a function that moves the items of its first arguments about without looking at them."""

    def run(runtime: Runtime, *args: Any, **kwargs: Any) -> Stream:
        lists = [ops.items_of(runtime, argument) for argument in args[:sequences]]
        numbers = ops.plain(
            runtime, (args[len(lists) :], {k: v for k, v in kwargs.items() if k != "fillvalue"})
        )
        if any(
            isinstance(number, int) and number > MAX_ITEMS
            for number in (*numbers[0], *numbers[1].values())
        ):
            raise OutOfBudget
        return _stream(runtime, function(*lists, *numbers[0], **kwargs))

    return run


def _ranked(function: Run) -> Run:
    def run(runtime: Runtime, *args: Any, key: Any = None, **kwargs: Any) -> Any:
        items = (
            ops.items_of(runtime, args[0], any_order=key is None) if len(args) == 1 else list(args)
        )
        keys = ops.plain(runtime, [runtime.call(key, [item]) for item in items] if key else items)
        if "default" in kwargs:
            raise Undecided("a default")
        order = ops.checked(
            function, range(len(items)), key=keys.__getitem__, **ops.plain(runtime, kwargs)
        )
        return [items[index] for index in order] if function is sorted else items[order]

    return run


def _set(runtime: Runtime, items: Any = ()) -> set[Any]:
    return {ops.key(runtime, item) for item in ops.items_of(runtime, items, any_order=True)}


def _dict(runtime: Runtime, source: Any = (), /, **kwargs: Any) -> dict[Any, Any]:
    return dict(attributes.pairs_of(runtime, source), **kwargs)


def _len(runtime: Runtime, value: Any) -> int:
    if not isinstance(value, str | bytes | list | tuple | dict | set | range | View):
        raise ops.undecided(value)
    return int(
        ops.checked(len, ops.intact(runtime, value.owner if isinstance(value, View) else value))
    )


def _map(runtime: Runtime, function: Any, *lists: Any) -> Stream:
    rows = zip(*(ops.items_of(runtime, items) for items in lists), strict=False)
    return Stream([runtime.call(function, row) for row in rows])


def _filter(runtime: Runtime, test: Any, items: Any) -> Stream:
    items = ops.items_of(runtime, items)
    return Stream(
        [item for item in items if ops.truth(runtime, runtime.call(test, [item]) if test else item)]
    )


def _is_instance(runtime: Runtime, value: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_is_instance(runtime, value, kind) for kind in kinds)
    if not (isinstance(kinds, Native) and kinds.kind):
        if isinstance(kinds, Class) and isinstance(value, (*ops.ATOMS, list, tuple, dict, set)):
            return False
        raise ops.undecided(value, kinds)
    if isinstance(value, Opaque | EnumMember) and kinds.kind in (
        str,
        bytes,
        int,
        float,
        bool,
        Param,
    ):
        return False
    if isinstance(value, Param):
        return kinds.kind in (Param, tuple)
    if isinstance(value, (*ops.ATOMS, list, tuple, dict, set, range, Function)):
        return isinstance(value, kinds.kind)
    raise ops.undecided(value)


def _get_attribute(runtime: Runtime, owner: Any, name: Any, default: Any = ABSENT) -> Any:
    found = attributes.get(runtime, owner, name) if isinstance(name, str) else Unknown("getattr")
    if found is ABSENT and default is ABSENT:
        raise Undecided(f"the attribute {name}")
    return default if found is ABSENT else found


def _has_attribute(runtime: Runtime, owner: Any, name: Any) -> bool:
    found = attributes.get(runtime, owner, ops.plain(runtime, name))
    if type(found) is Unknown or isinstance(owner, Unknown):
        raise ops.undecided(found)
    return found is not ABSENT


def _type(runtime: Runtime, value: Any) -> Any:
    if not isinstance(value, (*ops.ATOMS, list, tuple, dict, set)):
        raise ops.undecided(value)
    return runtime.builtins.get(type(value).__name__) or Opaque("NoneType", "NoneType")


def _callable(_: Runtime, value: Any) -> bool:
    if isinstance(value, Unknown):
        raise ops.undecided(value)
    return isinstance(value, Function | Class | Native)


def _unmodelled(name: str) -> Run:
    def run(*_: Any, **__: Any) -> Any:
        raise Undecided(CallReason(f"{name}()"))

    return run


_MODELLED: dict[str, Run] = {
    **{
        name: _on_data(getattr(builtins, name))
        for name in "abs chr complex divmod float hex int oct ord range slice".split()
    },
    **{name: _ranked(getattr(builtins, name)) for name in ("sorted", "min", "max")},
    "all": lambda runtime, items: all(
        ops.truth(runtime, item) for item in ops.items_of(runtime, items)
    ),
    "any": lambda runtime, items: any(
        ops.truth(runtime, item) for item in ops.items_of(runtime, items)
    ),
    "bool": lambda runtime, value=False: ops.truth(runtime, value),
    "callable": _callable,
    "dict": _dict,
    "enumerate": _rearranging(enumerate),
    "filter": _filter,
    "format": lambda runtime, value, specification="": ops.formatted(
        runtime, value, ops.plain(runtime, specification)
    ),
    "getattr": _get_attribute,
    "hasattr": _has_attribute,
    "isinstance": _is_instance,
    "iter": _rearranging(iter),
    "len": _len,
    "list": lambda runtime, items=(): ops.items_of(runtime, items),
    "map": _map,
    "object": lambda _: Opaque("an object"),
    "print": lambda *_, **__: None,
    "repr": lambda runtime, value: ops.text(runtime, value, repr),
    "reversed": _rearranging(reversed),
    "set": _set,
    "str": lambda runtime, value="": ops.text(runtime, value),
    "sum": lambda runtime, items, start=0: ops.checked(
        sum, *ops.plain(runtime, (ops.items_of(runtime, items), start))
    ),
    "tuple": lambda runtime, items=(): tuple(ops.items_of(runtime, items)),
    "type": _type,
    "zip": _rearranging(zip, None),
}
_KINDS = (str, bytes, int, float, bool, complex, list, tuple, dict, set, range)


def _binding(kind: str) -> Run:
    return lambda _, function: (
        attributes.copy_of(function, binding=kind) if isinstance(function, Function) else function
    )


def _builtin(name: str, real: Any) -> Any:
    if name in ("staticmethod", "classmethod"):
        return Native(name, _binding(name.removesuffix("method")))
    if name == "property" or (isinstance(real, type) and issubclass(real, BaseException)):
        return Native(real.__name__, lambda *_, **__: Opaque(f"a {name}"))
    return Native(
        real.__name__, _MODELLED.get(name) or _unmodelled(name), real if real in _KINDS else None
    )


BUILTINS = {
    name: _builtin(name, real)
    for name, real in vars(builtins).items()
    if name[0] != "_" and callable(real) and hasattr(real, "__name__")
} | {
    "Ellipsis": Opaque("...", text="Ellipsis"),
    "NotImplemented": Opaque("NotImplemented", text="NotImplemented"),
}

ITERTOOLS = {
    f"itertools.{name}": Native(name, _rearranging(getattr(itertools, name), sequences))
    for sequences, names in {
        None: ("product", "chain", "zip_longest"),
        1: ("permutations", "combinations", "combinations_with_replacement", "islice", "pairwise"),
    }.items()
    for name in names
}
