"""The ways of not knowing: values that stand in for real ones, and exceptions that give up.

A *reason* is a noun phrase that completes "it depends on ...". It is for people to read.
"""

from dataclasses import dataclass
from typing import Any

# What a lookup gives when there is surely no such name. None would not do: it is a value.
ABSENT: Any = object()


class Undecided(Exception):
    """An operation needed a value that is not known. The expression around it becomes Unknown."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Abandoned(Exception):
    """It is not known where execution goes on. The loop or function around is given up whole."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class OutOfBudget(Exception):
    """Something takes too many steps or too much memory. The whole statement is given up."""


class CallReason(str):
    """The reason "name()": the value comes from a call that was not followed.

    Being a reason, it is handed on to all that is derived from that value, such as `name().size`.
    """

    __slots__ = ()


@dataclass(eq=False, slots=True)
class Unknown:
    """A value that could be anything. Each subclass knows a little more."""

    reason: str

    @property
    def comes_from_call(self) -> bool:
        return isinstance(self.reason, CallReason)


# The value of `__name__`. It depends on how pytest imports the file, but it is never "__main__".
MODULE_NAME = Unknown("__name__")


@dataclass(eq=False, slots=True, init=False)
class External(Unknown):
    """Something imported from outside the project."""

    dotted_name: str

    def __init__(self, dotted_name: str) -> None:
        self.reason = dotted_name
        self.dotted_name = dotted_name


@dataclass(eq=False, slots=True)
class Opaque(Unknown):
    """An object that is no string, number or enum, and whose `__name__` or lack of one is known."""

    name: str | None = None
    text: str | None = None  # its `str()`, if that is known
    may_be_renamed: bool = False


@dataclass(eq=False, slots=True, init=False)
class EnumMember(Unknown):
    """A member of a plain Enum that the project defines."""

    name: str
    value: Any
    text: str  # its `str()`

    def __init__(self, enum_name: str, name: str, value: Any) -> None:
        self.name = name
        self.value = value
        self.text = f"{enum_name}.{name}"
        self.reason = self.text
