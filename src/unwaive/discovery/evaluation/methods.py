"""The methods of strings and containers.

Python's own method does the work, once it is clear that all that it will look at is known.
"""

from typing import Any

from unwaive.discovery.evaluation import invalidation
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.effects import MUTATORS
from unwaive.discovery.evaluation.values import OutOfBudget, Runtime, Undecided, View

_TEXT_METHODS = frozenset(
    """
    capitalize casefold count decode encode endswith find format index isalnum isalpha isdigit
    islower isupper join lower lstrip partition removeprefix removesuffix replace rfind rpartition
    rsplit rstrip split splitlines startswith strip swapcase title upper
    """.split()
)
_SET_METHODS = frozenset(
    ["union", "difference", "intersection", "copy", "add", "discard", "remove", "update"]
)
# The most that the length of a text times that of the arguments may be. It bounds the result.
_MAX_TEXT_WORK = 5_000_000


def call(owner: Any, name: str, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    """Calls `owner.name(...)`. A change that cannot be followed spoils the owner."""
    if isinstance(owner, str | bytes) and name in _TEXT_METHODS:
        return _call_on_text(runtime, owner, name, args, kwargs)
    if name not in MUTATORS:
        ops.require_intact(runtime, owner)
        return _call_on_container(runtime, owner, name, args, kwargs)
    runtime.before_changing(owner)
    try:
        return _call_on_container(runtime, owner, name, args, kwargs)
    except Undecided as error:
        invalidation.invalidate_value(runtime, owner, error.reason)
        raise
    except (TypeError, ValueError) as error:
        invalidation.invalidate_value(runtime, owner, str(error))
        raise


def _call_on_text(
    runtime: Runtime, text: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if name == "join":
        args = tuple(ops.items_of(runtime, argument) for argument in args)
    if name == "format" and _reads_attributes(text):
        raise Undecided("a format that reads attributes")
    ops.plain(runtime, (args, kwargs))
    if name == "format":
        ops.refuse_wide_format(text)
    if len(text) * len(repr(args)) > _MAX_TEXT_WORK:
        raise OutOfBudget
    return ops.checked(getattr(text, name), *args, **kwargs)


def _reads_attributes(template: str) -> bool:
    """Whether a format has a field such as `{0.real}`."""
    for after_brace in template.split("{")[1:]:
        field, _, _ = after_brace.partition("}")
        field_name, _, _ = field.partition(":")
        if "." in field_name:
            return True
    return False


def _call_on_container(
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
            ops.require_key(runtime, args[:1])
        case dict(), "update":
            args = tuple(ops.pairs_of(runtime, argument) for argument in args)
        case set(), _ if name in _SET_METHODS:
            ops.plain(runtime, args, objects=True)
        case _:
            raise Undecided(f"the method {name}")
    return ops.checked(getattr(owner, name), *args, **kwargs)
