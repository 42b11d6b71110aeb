"""Results kept between runs for as long as the files behind them are unchanged."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from unwaive.util.tree import Tree

# A path that ends with a slash stands for a folder's listing.
Stamps = Mapping[str, str | None]


def digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha1(data, usedforsecurity=False).hexdigest()


def stamp(tree: Tree, key: str) -> str | None:
    if not key.endswith("/"):
        return digest(tree.read(Path(key)))
    return _listing_digest(tree.names(Path(key)))


def _listing_digest(names: list[str] | None) -> str | None:
    relevant = [name for name in names or () if name[0] != "." and name != "__pycache__"]
    return None if names is None else digest(os.fsencode("/".join(relevant)))


def still_hold(tree: Tree, stamps: Stamps) -> bool:
    return all(stamp(tree, key) == value for key, value in stamps.items())


class Watched(Tree):
    """Remembers what was looked at, so that a result can name all that it rests on."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._listings: dict[Path, list[str] | None] = {}
        self.stamps: dict[str, str | None] = {}

    def read(self, path: Path) -> bytes | None:
        data = self._tree.read(path)
        self.stamps[str(path)] = digest(data)
        return data

    def names(self, folder: Path) -> list[str] | None:
        if folder not in self._listings:
            self._listings[folder] = self._tree.names(folder)
            self.stamps[f"{folder}/"] = _listing_digest(self._listings[folder])
        return self._listings[folder]


@cache
def _program() -> str | None:
    """Any change to unwaive itself outdates every cache."""
    return digest(repr(sorted(_source_stamps(str(Path(__file__).parents[1])))).encode())


def _source_stamps(folder: str) -> Iterator[tuple[int, int]]:
    for entry in list(os.scandir(folder)):
        if entry.name.endswith(".py"):
            yield entry.stat().st_mtime_ns, entry.stat().st_size
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _source_stamps(entry.path)


def load(path: Path | None, key: object) -> Any:
    """What was saved under this key, or None. A damaged or outdated file counts as no file."""
    if path:
        with suppress(OSError, ValueError):
            checksum, _, body = path.read_bytes().partition(b"\n")
            if checksum.decode() == _checksum(key, body):
                return json.loads(body)
    return None


def save(path: Path | None, key: object, value: object) -> None:
    if path:
        body = json.dumps(value).encode()
        draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            draft.write_bytes(f"{_checksum(key, body)}\n".encode() + body)
            draft.replace(path)


def _checksum(key: object, body: bytes) -> str | None:
    return digest(ascii((_program(), key)).encode() + body)
