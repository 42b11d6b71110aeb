"""Models of the functions that make iterators or put items in order, `itertools` among them."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import (
    MAX_ITEMS,
    Native,
    OutOfBudget,
    Runtime,
    Stream,
    Undecided,
)

_Run = Callable[..., Any]
_TUPLE_ITEMS_PER_STEP = 8


def _model_rearranger(function: _Run, *, iterables: int | None) -> _Run:
    """Models a function that moves items about without looking at them.

    `iterables` says how many of its first arguments hold the items. None means all of them.
    """

    def run(runtime: Runtime, *args: Any, **kwargs: Any) -> Stream:
        lists = [ops.items_of(runtime, argument) for argument in args[:iterables]]
        options = args[len(lists) :]
        # A `fillvalue` is one more item, so it may be unknown.
        named_options = {name: value for name, value in kwargs.items() if name != "fillvalue"}
        ops.plain(runtime, (options, named_options))
        for option in (*options, *named_options.values()):
            if isinstance(option, int) and option > MAX_ITEMS:
                raise OutOfBudget
        return _collect(runtime, function(*lists, *options, **kwargs))

    return run


def _collect(runtime: Runtime, iterator: Iterable[Any]) -> Stream:
    """Runs a real iterator to its end, for as long as the budget lasts."""
    items = []
    for item in iterator:
        items.append(item)
        steps = 1
        if type(item) is tuple:
            steps += len(item) // _TUPLE_ITEMS_PER_STEP
        runtime.spend(steps)
        if len(items) > MAX_ITEMS:
            raise OutOfBudget
    return Stream(items)


def _model_ordering(function: _Run) -> _Run:
    """Models `sorted`, `min` or `max`. Only the keys need be known, so it orders the positions."""

    def run(runtime: Runtime, *args: Any, key: Any = None, **kwargs: Any) -> Any:
        if len(args) == 1:
            # Items with equal keys stay in the order in which they came.
            items = ops.items_of(runtime, args[0], any_order=key is None)
        else:
            items = list(args)
        keys = [runtime.call(key, [item]) for item in items] if key else items
        ops.plain(runtime, keys)
        if "default" in kwargs:
            raise Undecided("a default")
        ops.plain(runtime, kwargs)
        positions = range(len(items))
        chosen = ops.checked(function, positions, key=keys.__getitem__, **kwargs)
        if function is sorted:
            return [items[position] for position in chosen]
        return items[chosen]

    return run


def _map(runtime: Runtime, function: Any, *iterables: Any) -> Stream:
    lists = [ops.items_of(runtime, iterable) for iterable in iterables]
    rows = zip(*lists, strict=False)
    return Stream([runtime.call(function, row) for row in rows])


def _filter(runtime: Runtime, test: Any, items: Any) -> Stream:
    kept = []
    for item in ops.items_of(runtime, items):
        verdict = runtime.call(test, [item]) if test else item
        if ops.truth(runtime, verdict):
            kept.append(item)
    return Stream(kept)


def _itertools(*names: str, iterables: int | None) -> dict[str, Native]:
    models = {}
    for name in names:
        run = _model_rearranger(getattr(itertools, name), iterables=iterables)
        models[f"itertools.{name}"] = Native(name, run)
    return models


BUILTINS: dict[str, _Run] = {
    "map": _map,
    "filter": _filter,
    "enumerate": _model_rearranger(enumerate, iterables=1),
    "iter": _model_rearranger(iter, iterables=1),
    "reversed": _model_rearranger(reversed, iterables=1),
    "zip": _model_rearranger(zip, iterables=None),
    "sorted": _model_ordering(sorted),
    "min": _model_ordering(min),
    "max": _model_ordering(max),
}
ITERTOOLS = {
    **_itertools("product", "chain", "zip_longest", iterables=None),
    **_itertools("permutations", "combinations", "combinations_with_replacement", iterables=1),
    **_itertools("islice", "pairwise", iterables=1),
}
