"""Real collections, recorded by the plugin on each platform, for what the source cannot decide."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote

from unwaive.util import cache, files
from unwaive.util.tree import Tree

_FORMAT = 1


@dataclass
class RecordedCollection:
    """Paths start from the project's root, so that a record can be copied from the machine that made it."""

    # Files and folders that any test file may depend on.
    shared: dict[str, str | None]
    # By the path that ids spell: the file, its stamp, and its ids without that path.
    files: dict[str, tuple[str, str | None, list[str]]]


def _absolute(root: Path, name: str) -> str:
    return f"{root / name}{'/' * name.endswith('/')}"


def _read(path: Path) -> RecordedCollection | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(path.read_bytes())
        if stored["format"] == _FORMAT:
            by_path = {
                name: (str(file), stamp, list(map(str, ids)))
                for name, (file, stamp, ids) in dict(stored["files"]).items()
            }
            return RecordedCollection(dict(stored["shared"]), by_path)
    return None


def _holds(record: RecordedCollection, root: Path, tree: Tree) -> bool:
    return cache.still_hold(
        tree, {_absolute(root, name): stamp for name, stamp in record.shared.items()}
    )


def write(folder: Path, platform: str, record: RecordedCollection, root: Path) -> Path:
    """Adds to the platform's earlier record, if that still holds."""
    path = folder / f"{quote(platform, safe='')}.json"
    if (earlier := _read(path)) and _holds(earlier, root, Tree()):
        record = RecordedCollection(earlier.shared | record.shared, earlier.files | record.files)
    stored = {"format": _FORMAT, "shared": record.shared, "files": record.files}
    files.replace(path, json.dumps(stored).encode(), Tree().read(path))
    return path


@dataclass
class Records:
    folder: Path
    root: Path
    tree: Tree

    @cached_property
    def by_platform(self) -> Mapping[str, RecordedCollection]:
        found = {unquote(path.stem): _read(path) for path in self.folder.glob("*.json")}
        return {
            platform: record
            for platform, record in found.items()
            if record and _holds(record, self.root, self.tree)
        }

    def tests(self, path: str) -> dict[str, list[str]]:
        """The ids in one file, on each platform whose record of it is still good."""
        found = {}
        for platform, record in self.by_platform.items():
            if path in record.files:
                file, stamp, names = record.files[path]
                if cache.stamp(self.tree, str(self.root / file)) == stamp:
                    found[platform] = [path + name for name in names]
        return found
