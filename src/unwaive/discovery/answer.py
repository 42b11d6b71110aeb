"""What is known about one name."""

from enum import StrEnum
from typing import NamedTuple


class Existence(StrEnum):
    EXISTS = "exists"
    MISSING = "missing"
    UNKNOWN = "unknown"


class Answer(NamedTuple):
    existence: str
    reason: str = ""
    suggestions: tuple[str, ...] = ()
    # True when the name surely is wider than one test: a file, a class, or a function that has parameters.
    is_group: bool = False
    is_file_missing: bool = False


def exists(*, is_group: bool = False) -> Answer:
    return Answer(Existence.EXISTS, is_group=is_group)


def missing(reason: str, *suggestions: str) -> Answer:
    return Answer(Existence.MISSING, reason, suggestions)


def unknown(reason: str) -> Answer:
    return Answer(Existence.UNKNOWN, reason)
