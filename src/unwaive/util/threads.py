"""Work that waits for other processes."""

import os
from collections.abc import Callable, Collection
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def side_by_side(work: Callable[[_Item], _Result], items: Collection[_Item]) -> list[_Result]:
    """The result for each item, with as many at work as there are processors."""
    if len(items) <= 1:
        return list(map(work, items))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))
