"""A project's files as they are on disk, or as they were at a commit."""

import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from unwaive.util.git import Repository


class Tree:
    """The files on disk."""

    def read(self, path: Path) -> bytes | None:
        try:
            return path.read_bytes()
        except (OSError, ValueError):
            return None

    def names(self, folder: Path) -> list[str] | None:
        """What a folder holds; None if it is not one."""
        try:
            return sorted(os.listdir(folder))  # noqa: PTH208
        except (OSError, ValueError):
            return None

    def files_below(self, folder: Path) -> list[Path]:
        found = []
        for name in self.names(folder) or ():
            if name[0] != "." and name != "__pycache__" and not (folder / name).is_symlink():
                found += (
                    [folder / name]
                    if self.names(folder / name) is None
                    else self.files_below(folder / name)
                )
        return found


class CommitTree(Tree):
    """What git does not track at all, such as a submodule or another checkout, is read from the disk."""

    def __init__(self, repository: Repository, commit: str) -> None:
        self._repository, self._commit = repository, commit

    @cached_property
    def _index(self) -> tuple[dict[Path, str], dict[Path, set[str]], set[Path]]:
        blobs: dict[Path, str] = {}
        folders: dict[Path, set[str]] = defaultdict(set)
        elsewhere = set()
        for row in self._repository.names("ls-tree", "-r", "-t", self._commit):
            details, _, name = row.partition("\t")
            mode, kind, blob = details.split()
            path = self._repository.root / name
            folders[path.parent].add(path.name)
            if kind == "commit" or mode == "120000":
                elsewhere.add(path)
            elif kind == "blob":
                blobs[path] = blob
        return blobs, folders, elsewhere

    def _is_on_disk(self, path: Path) -> bool:
        return not path.is_relative_to(self._repository.root) or not self._index[2].isdisjoint(
            (path, *path.parents)
        )

    def read(self, path: Path) -> bytes | None:
        path = Path(os.path.normpath(path))
        if self._is_on_disk(path):
            return super().read(path)
        blob = self._index[0].get(path)
        return self._repository.run("cat-file", "blob", blob) if blob else None

    def names(self, folder: Path) -> list[str] | None:
        folder = Path(os.path.normpath(folder))
        if self._is_on_disk(folder):
            return super().names(folder)
        return sorted(self._index[1][folder]) if folder in self._index[1] else None
