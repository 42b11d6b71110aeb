"""Control of Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def left_uncollected() -> Iterator[None]:
    """For work that keeps many small objects, which the collector would walk again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
