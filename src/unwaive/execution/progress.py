"""How far a long command has come."""

from typing import NamedTuple


class Progress(NamedTuple):
    stage: str
    done: int = 0
    total: int | None = None
