"""Models of the well-known decorators that leave a test a test."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from unwaive.discovery.evaluation import invalidation, operators
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import Class, Function, Native, Runtime, Unknown

# These leave a function's name, arguments and marks as they are.
_TRANSPARENT = """
    unittest.skip unittest.skipIf unittest.skipUnless unittest.expectedFailure hypothesis.settings
    hypothesis.example hypothesis.seed pytest.hookimpl dataclasses.dataclass
    typing.final typing.override enum.unique torch.inference_mode torch.no_grad
""".split()
_IDENTITY = Native(None, lambda _, target: target)


def _transparent(_: Runtime, *args: Any, **__: Any) -> Any:
    """A decorator that changes nothing, whether it is used with arguments or without."""
    if len(args) == 1 and isinstance(args[0], Function | Class):
        return args[0]
    return _IDENTITY


def _cache(_: Runtime, *args: Any, **__: Any) -> Any:
    """`functools.cache` and `lru_cache`. The function is still run at each call."""
    if len(args) == 1 and isinstance(args[0], Function):
        return args[0].copy(cached_calls=[])
    if args and not isinstance(args[0], int | None):
        return args[0]
    return Native(None, _cache)


def recall(runtime: Runtime, function: Function, arguments: Any, result: Any) -> Any:
    """The result of a cached function, unless its cache may hold another from an earlier call."""
    calls = function.cached_calls
    if calls is None:
        return result
    runtime.spend(len(calls))
    for earlier_arguments, earlier_result in calls:
        if not operators.compare(runtime, ast.Eq, earlier_arguments, arguments):
            continue
        if operators.compare(runtime, ast.Eq, earlier_result, result):
            return result
        return Unknown(f"the cache of {function.attributes['__name__']}")
    calls.append((arguments, result))
    return result


def _wraps(_: Runtime, wrapped: Any) -> Native:
    return Native(None, partial(_update_wrapper, wrapped=wrapped))


def _update_wrapper(runtime: Runtime, wrapper: Any, wrapped: Any) -> Function:
    if not (isinstance(wrapper, Function) and isinstance(wrapped, Function)):
        invalidation.invalidate_value(runtime, wrapper, "functools.wraps")
        raise ops.undecided(wrapped, wrapper)
    wrapper.attributes.update(wrapped.attributes)
    wrapper.signature = wrapped.signature or wrapped
    wrapper.supplied = wrapped.supplied
    wrapper.doubt = wrapped.doubt
    return wrapper


def _supply_arguments(choose: Callable[[list[str]], list[str]]) -> Native:
    """A decorator that fills in some of a test's arguments, which are therefore no fixtures.

    `choose` picks them from those that are still free.
    """

    def decorate(_: Runtime, target: Any) -> Any:
        if not isinstance(target, Function):
            return target
        signature = (target.signature or target).node.args
        taken = {"self", "cls", *target.supplied}
        free = [argument.arg for argument in signature.args if argument.arg not in taken]
        return target.copy(supplied=target.supplied.union(choose(free)))

    return Native(None, decorate)


def _patch(position_of_new: int, _: Runtime, *args: Any, **kwargs: Any) -> Native:
    """`mock.patch`: it passes the test a mock, unless it is given the `new` value to put in."""
    if len(args) > position_of_new or "new" in kwargs:
        return _supply_arguments(lambda free: [])
    return _supply_arguments(lambda free: free[:1])


def _patch_dict(_: Runtime, *args: Any, **kwargs: Any) -> Native:
    return _supply_arguments(lambda free: [])


def _given(_: Runtime, *args: Any, **kwargs: Any) -> Native:
    """`hypothesis.given`: positional strategies fill the last arguments."""
    if args:
        return _supply_arguments(lambda free: free[-len(args) :])
    return _supply_arguments(lambda free: list(kwargs))


def _patchers(module: str) -> dict[str, Native]:
    return {
        f"{module}.patch": Native(None, partial(_patch, 1)),
        f"{module}.patch.object": Native(None, partial(_patch, 2)),
        f"{module}.patch.dict": Native(None, _patch_dict),
    }


MODELS = {
    "functools.wraps": Native("wraps", _wraps),
    "functools.update_wrapper": Native("update_wrapper", _update_wrapper),
    "functools.cache": Native(None, _cache),
    "functools.lru_cache": Native(None, _cache),
    "hypothesis.given": Native("given", _given),
    **_patchers("mock"),
    **_patchers("unittest.mock"),
    **dict.fromkeys(_TRANSPARENT, Native(None, _transparent)),
}
