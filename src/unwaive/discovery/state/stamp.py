"""A stamp of all the Python files of a project, which is quick because it reads none of them."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from unwaive.util import cache
from unwaive.util.files import is_own_folder
from unwaive.util.tree import Tree

# The coarsest clock of a file system ticks once in this time.
_SECONDS_OF_A_TICK = 2


def stamp_sources(tree: Tree, folders: Iterable[str]) -> str | None:
    """A digest that changes when a Python file below the folders comes, goes or is written.

    It is None if the tree is not the disk, whose times then say nothing.
    """
    if type(tree) is not Tree:
        return None
    recently = time.time() - _SECONDS_OF_A_TICK
    facts = []
    for folder in folders:
        for file in _python_files(folder):
            with suppress(OSError):
                status = file.stat()
                fact = f"{file.path} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                if status.st_ctime > recently:
                    # It may be written again before its times can change.
                    fact += f" {cache.stamp(tree, file.path)}"
                facts.append(fact)
    return cache.digest(os.fsencode("\n".join(sorted(facts))))


def _python_files(folder: str) -> Iterator[os.DirEntry[str]]:
    """Those that `files.walk` gives. That makes a Path of each, which costs more than the rest."""
    try:
        entries = {entry.name: entry for entry in os.scandir(folder)}
    except OSError:
        return
    if "pyvenv.cfg" in entries or "conda-meta" in entries:
        return
    for name, entry in entries.items():
        if entry.is_dir(follow_symlinks=False):
            if is_own_folder(name):
                yield from _python_files(entry.path)
        elif name.endswith(".py"):
            yield entry
