"""How far a long command has come."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    """What is being done, and how many tests of it have ended."""

    stage: str
    done: int = 0
    total: int | None = None


OnProgress = Callable[[Progress], None]
