"""What is assumed about a call that is not followed."""

import re
from functools import lru_cache
from typing import Any

from unwaive.discovery.evaluation import invalidation, outline
from unwaive.discovery.evaluation.values import (
    CallReason,
    Class,
    External,
    Function,
    Model,
    Opaque,
    Runtime,
    Stream,
    Unknown,
)

_WAYS_TO_NAME_INSTANCES = re.compile(
    r"""__getattr|def __new__|def __name__|__name__ *(:|=[^=])|__name__["']|wraps|_wrapper"""
)


def reason_for(callee: Any) -> str:
    """The reason to give for the result of calling `callee`."""
    match callee:
        case External():
            name = callee.dotted_name
        case Unknown():
            return callee.reason
        case Function():
            name = callee.attributes["__name__"]
        case _:
            name = getattr(callee, "name", "something")
    return CallReason(f"{name}()")


def call(runtime: Runtime, callee: Any, arguments: tuple[Any, ...], reason: str) -> Unknown:
    """Invalidates what the call could have changed, and returns what is known of its result.

    Any function that it was given may have been called, any iterator used up, and any test marked.
    """
    if isinstance(callee, Class):
        entry_points = [callee.find("__init__"), callee.find("__post_init__")]
    else:
        entry_points = [callee]
    for value in (*entry_points, *arguments):
        if isinstance(value, Function):
            invalidation.invalidate_names_of_call(value, reason)
        if isinstance(value, Stream | Model) or (value is not callee and _looks_like_a_test(value)):
            invalidation.invalidate_value(runtime, value, reason)
    if isinstance(callee, Function) and not outline.is_omitted(callee.node):
        invalidation.invalidate_value(runtime, arguments, reason)
    if isinstance(callee, Class) and _has_nameless_instances(callee):
        return Opaque(reason)
    return Unknown(reason)


def _looks_like_a_test(value: Any) -> bool:
    if isinstance(value, Function):
        return str(value.attributes["__name__"]).startswith("test")
    if isinstance(value, Class):
        has_tests = any(name.startswith("test") for name in value.body.names)
        return has_tests or value.name.startswith("Test")
    return False


def _has_nameless_instances(cls: Class) -> bool:
    """Whether its instances surely have no `__name__`, which pytest would take for their id."""
    if not all(isinstance(base, Class) for base in cls.ancestors):
        return False
    for base in cls.lineage():
        if base.body.doubt or _may_name_instances(base.body.module.source):
            return False
    return True


@lru_cache(maxsize=256)
def _may_name_instances(source: str) -> bool:
    return bool(_WAYS_TO_NAME_INSTANCES.search(source))
