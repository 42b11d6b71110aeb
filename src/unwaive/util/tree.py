"""A project's files as they are on disk, or as they were at a commit."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from unwaive.util import files
from unwaive.util.git import Repository

_LINK_MODE = "120000"


class Tree:
    """The files on disk."""

    def read(self, path: Path) -> bytes | None:
        """A file's content; None if it cannot be had, for whatever reason."""
        try:
            return path.read_bytes()
        except (OSError, ValueError):
            return None

    def read_or_fail(self, path: Path) -> bytes | None:
        """A file's content; None only if there is no such file."""
        return files.read_bytes(path) if path.exists() else None

    def read_text(self, path: Path) -> str | None:
        data = self.read(path)
        return None if data is None else files.decode(data, path)[0]

    def names(self, folder: Path) -> list[str] | None:
        """What a folder holds; None if it is not one."""
        try:
            return sorted(os.listdir(folder))  # noqa: PTH208
        except (OSError, ValueError):
            return None

    def files_below(self, folder: Path) -> list[Path]:
        """Every file below the folder, without hidden ones, links and Python's caches."""
        paths = []
        for name in self.names(folder) or ():
            path = folder / name
            if name.startswith(".") or name == "__pycache__" or path.is_symlink():
                continue
            is_folder = self.names(path) is not None
            paths += self.files_below(path) if is_folder else [path]
        return paths

    def walk(self, folder: Path) -> Iterable[Path]:
        """The project's own files below the folder: not those of virtual environments."""
        return files.walk(folder)


@dataclass
class _Index:
    """What a commit holds."""

    blobs: dict[Path, str] = field(default_factory=dict)
    folders: dict[Path, set[str]] = field(default_factory=lambda: defaultdict(set))
    links_and_submodules: set[Path] = field(default_factory=set)


class CommitTree(Tree):
    """The files of a commit. What lies behind a link or outside the repository is on the disk."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self._repository = repository
        self._commit = commit

    def read(self, path: Path) -> bytes | None:
        path = Path(os.path.normpath(path))
        if self._is_on_disk(path):
            return super().read(path)
        blob = self._index.blobs.get(path)
        return self._repository.run("cat-file", "blob", blob) if blob else None

    def read_or_fail(self, path: Path) -> bytes | None:
        return self.read(path)

    def names(self, folder: Path) -> list[str] | None:
        folder = Path(os.path.normpath(folder))
        if self._is_on_disk(folder):
            return super().names(folder)
        return sorted(self._index.folders[folder]) if folder in self._index.folders else None

    def walk(self, folder: Path) -> Iterable[Path]:
        return self.files_below(folder)

    def _is_on_disk(self, path: Path) -> bool:
        if not path.is_relative_to(self._repository.root):
            return True
        return not self._index.links_and_submodules.isdisjoint((path, *path.parents))

    @cached_property
    def _index(self) -> _Index:
        index = _Index()
        for row in self._repository.names("ls-tree", "-r", "-t", self._commit):
            details, _, name = row.partition("\t")
            mode, kind, blob = details.split()
            path = self._repository.root / name
            index.folders[path.parent].add(path.name)
            if kind == "commit" or mode == _LINK_MODE:
                index.links_and_submodules.add(path)
            elif kind == "blob":
                index.blobs[path] = blob
        return index
