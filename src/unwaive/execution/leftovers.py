"""What failed attempts have left in the checkout, and what may therefore make a test pass here."""

import json
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unwaive.project.project import Project
from unwaive.util import files
from unwaive.util.git import Repository

_NOT_THE_TESTS = frozenset(
    ".git .unwaive .hypothesis .pytest_cache __pycache__ node_modules".split()
)
_FOLDER_SIZE = -1


class Leftovers:
    """Notes the files that appear while tests fail, and can set them aside for one run.

    They are never deleted: a log or a screenshot is what somebody will want to see.
    """

    def __init__(self, project: Project) -> None:
        self._root = project.root
        self._notes = project.state.folder() / "leftovers.json"
        self._shelf = project.state.folder() / "set-aside"
        self._lock = threading.Lock()
        self._put_back()  # A sweep may have been killed while they were aside.
        self._seen = set(self._walk())

    def note_new_files(self) -> None:
        """To be called after a failure."""
        with self._lock:
            new = [path for path in self._walk() if path not in self._seen]
            self._seen.update(new)
            if new:
                sizes = {path.relative_to(self._root).as_posix(): _size(path) for path in new}
                files.overwrite(self._notes, json.dumps(self._noted() | sizes).encode())

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Within the context, the checkout is without them, as a fresh clone would be."""
        if not self._still_there():
            yield
            return
        with self._lock:
            try:
                for name in self._still_there():
                    _move(self._root / name, self._shelf / name)
                yield
            finally:
                self._put_back()

    def _noted(self) -> dict[str, int]:
        """The size of each file, by its path from the root."""
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self._notes.read_bytes()))
        return {}

    def _still_there(self) -> list[str]:
        """Innermost first. One that somebody has changed or given to git is theirs now."""
        noted = self._noted()
        names = [name for name, size in noted.items() if _size(self._root / name) == size]
        if names and Repository.around(self._root):
            tracked = set(Repository(self._root).names("ls-files"))
            names = [name for name in names if name not in tracked]
        return sorted(names, reverse=True)

    def _put_back(self) -> None:
        for path in sorted(self._shelf.rglob("*"), reverse=True):
            _move(path, self._root / path.relative_to(self._shelf))

    def _walk(self) -> Iterator[Path]:
        for folder, folders, names in os.walk(self._root):
            if "pyvenv.cfg" in names or "conda-meta" in folders:
                folders.clear()
                continue
            folders[:] = set(folders) - _NOT_THE_TESTS
            yield from (Path(folder, name) for name in (*folders, *names))


def _size(path: Path) -> int | None:
    """None if it is not there."""
    with suppress(OSError):
        return _FOLDER_SIZE if path.is_dir() else path.stat().st_size
    return None


def _move(source: Path, target: Path) -> None:
    """Moves a file, or a folder if nothing is left in it."""
    if source.is_dir() and not source.is_symlink():
        target.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):
            source.rmdir()
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
