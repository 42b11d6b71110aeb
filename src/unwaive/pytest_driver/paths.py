"""The paths on pytest's command line."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from unwaive import ids

_MAX_COMMAND_LINE = 24_000  # Windows allows 32,767 characters.
_QUOTES_AND_SPACE = 3


def outermost(paths: Iterable[str]) -> list[str]:
    """The paths that lie in no other.

    Given a folder and a file in it, some versions of pytest collect only the file.
    """
    unique = dict.fromkeys(paths)
    return [path for path in unique if unique.keys().isdisjoint(ids.enclosing(path)[1:])]


def batches(paths: Iterable[str]) -> Iterator[list[str]]:
    """The paths in groups that fit on a command line."""
    batch: list[str] = []
    length = 0
    for path in paths:
        if length > _MAX_COMMAND_LINE:
            yield batch
            batch = []
            length = 0
        batch.append(path)
        length += len(path) + _QUOTES_AND_SPACE
    if batch:
        yield batch


def by_folder(paths: Sequence[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for path in paths:
        folder = posixpath.dirname(path) if path.endswith(".py") else path
        groups[folder].append(path)
    return list(groups.values())
