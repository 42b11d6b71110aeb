"""What is known about one name."""

from enum import StrEnum
from typing import NamedTuple


class Existence(StrEnum):
    """Whether pytest would collect a test by some name."""

    EXISTS = "exists"
    MISSING = "missing"
    UNKNOWN = "unknown"


class Answer(NamedTuple):
    """Whether a name exists; and if that is not so or not sure, why."""

    existence: Existence
    reason: str = ""
    suggestions: tuple[str, ...] = ()
    # True when the name surely is wider than one test: a file, a class, or a function that has
    # parameters.
    is_group: bool = False
    is_file_missing: bool = False


def exists(*, is_group: bool = False) -> Answer:
    return Answer(Existence.EXISTS, is_group=is_group)


def missing(reason: str, *suggestions: str) -> Answer:
    return Answer(Existence.MISSING, reason, suggestions)


def unknown(reason: str) -> Answer:
    return Answer(Existence.UNKNOWN, reason)


def depends_on(cause: str) -> Answer:
    """The answer for a name that rests on something that the source does not show."""
    return unknown(f"it depends on {cause}")
