"""What a tracker says of a bug."""

from typing import Literal, NamedTuple

# `closed` is without a fix. A bug stays a `duplicate` only if the original cannot be found.
BugState = Literal["open", "fixed", "closed", "duplicate", "unknown"]


class Bug(NamedTuple):
    state: BugState
    title: str = ""
    duplicate_of: str | None = None
    problem: str = ""  # why it is unknown
