"""Which of a project's files an import means.

`sys.path` is not known. So `import a.b` may mean any file whose path ends with `a/b.py`, and the
folder that would have to be on `sys.path` for it tells the likely ones from the rest.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from unwaive.util.tree import Tree

PACKAGE_FILE = "__init__.py"


class ModuleFinder:
    """Finds modules among some files."""

    def __init__(self, tree: Tree, files: Iterable[Path]) -> None:
        self._tree = tree
        self._is_package = cache(lambda folder: PACKAGE_FILE in (tree.names(folder) or ()))
        self._changes_path = cache(lambda file: b"sys.path" in (tree.read(file) or b""))
        self._by_last_name: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            self._by_last_name[module_of(file).name].append(file)

    def find(self, parts: tuple[str, ...], level: int, importer: Path) -> list[Path]:
        """The files that a dotted name may mean there. `level` counts the dots before it."""
        if level:
            module = anchor_of(importer, level).joinpath(*parts)
            namesakes = self._by_last_name.get(module.name, ())
            return [file for file in namesakes if module_of(file) == module]

        starts = {}
        for file in self._by_last_name.get(parts[-1], ()):
            module = module_of(file)
            if module.parts[-len(parts) :] == parts:
                starts[file] = module.parents[len(parts) - 1]
        likely = [file for file, start in starts.items() if not self._is_package(start)]
        if likely and self._changes_path(importer):
            # It may put any folder around it on the path, even a package.
            around = [file for file, start in starts.items() if start.parent in importer.parents]
            return list(dict.fromkeys(likely + around))
        near = [file for file in likely if starts[file] in importer.parents]
        if near or likely or parts[0] in sys.stdlib_module_names:
            return near or likely
        return list(starts)


def module_of(path: Path) -> Path:
    """The path as an import spells it: without `.py`, and a package as its folder."""
    return path.parent if path.name == PACKAGE_FILE else path.with_suffix("")


def anchor_of(importer: Path, level: int) -> Path:
    """The folder that a relative import starts from."""
    return importer.parents[min(level, len(importer.parents)) - 1]
