"""The parts of pytest's own configuration that bear on which tests there are."""

import configparser
import fnmatch
import shlex
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from unwaive.util.tree import Tree

# In pytest's order, each with the section that makes it count. None: it counts even when empty.
FILES = {
    "pytest.toml": None,
    ".pytest.toml": None,
    "pytest.ini": None,
    ".pytest.ini": None,
    "pyproject.toml": "pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}
_DEFAULTS = {
    "python_files": "test_*.py *_test.py",
    "python_classes": "Test",
    "python_functions": "test",
}


@dataclass(frozen=True)
class Ini:
    folder: Path | None = None
    options: dict[str, Any] = field(default_factory=dict)
    problem: str | None = None
    _words: dict[str, list[str]] = field(default_factory=dict)

    def words(self, key: str) -> list[str]:
        if key not in self._words:
            value = self.options.get(key, _DEFAULTS.get(key, ""))
            try:
                self._words[key] = (
                    list(map(str, value)) if isinstance(value, list) else shlex.split(str(value))
                )
            except ValueError:
                self._words[key] = str(value).split()
        return self._words[key]

    def flag(self, key: str, *, default: bool) -> bool:
        return str(self.options.get(key, default)).lower() in ("true", "1", "yes", "y", "on", "t")

    def names_a_file(self, path: Path) -> bool:
        patterns = self.words("python_files")
        return any(
            fnmatch.fnmatch(path.as_posix(), f"*/{p}")
            if "/" in p
            else fnmatch.fnmatch(path.name, p)
            for p in patterns
        )

    def names_a_class(self, name: str) -> bool:
        return _matches(name, self.words("python_classes"))

    def names_a_function(self, name: str) -> bool:
        return _matches(name, self.words("python_functions"))

    def added_options(self, *flags: str) -> list[str]:
        words = self.words("addopts")
        return [value for flag, value in pairwise(words) if flag in flags]


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(
        name.startswith(pattern) or fnmatch.fnmatchcase(name, pattern) for pattern in patterns
    )


def ini_in(tree: Tree, folder: Path) -> Ini | None:
    for name, section in FILES.items():
        if (data := tree.read(folder / name)) is None:
            continue
        try:
            options = _options(name, data.decode("utf-8-sig"), section or "pytest")
        except (ValueError, configparser.Error, AttributeError, TypeError, RecursionError):
            return Ini(folder, problem=f"{name}, which cannot be read")
        if options is not None or section is None:
            ini = Ini(folder, options or {})
            overrides = (
                option.partition("=")[::2] for option in ini.added_options("-o", "--override-ini")
            )
            return Ini(folder, ini.options | dict(overrides))
    return None


class IniFinder:
    """Finds the settings that pytest would use, and reads each file once."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._by_folder: dict[Path, Ini] = {}

    def nearest(self, folder: Path) -> Ini:
        """Those in the folder or above it; pytest's defaults if there are none."""
        if folder not in self._by_folder:
            ini = ini_in(self._tree, folder)
            if not ini and folder != folder.parent:
                ini = self.nearest(folder.parent)
            self._by_folder[folder] = ini or Ini()
        return self._by_folder[folder]


def _options(name: str, text: str, section: str) -> dict[str, Any] | None:
    if name.endswith(".toml"):
        table = tomllib.loads(text)
        found = (table.get("tool", {}) if name == "pyproject.toml" else table).get(section)
        return found and dict(found.get("ini_options", found))
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return dict(parser[section]) if parser.has_section(section) else None
