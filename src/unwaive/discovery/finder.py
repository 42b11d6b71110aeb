"""Answers for the names below one test root."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from unwaive.discovery import suggest
from unwaive.discovery.answer import Answer, Existence, exists, missing, unknown
from unwaive.discovery.collector import Collector, Surroundings
from unwaive.discovery.evaluation.interpreter import Interpreter
from unwaive.discovery.evaluation.values import ABSENT, Module, Unknown
from unwaive.discovery.fixtures import Provider
from unwaive.discovery.hooks import Hooks
from unwaive.source.ini import Ini, ini_in
from unwaive.util.tree import Tree

_NAMING_OPTIONS = ("python_files", "python_classes", "python_functions", "usefixtures")


class Finder:
    def __init__(self, tree: Tree, root: Path, search_path: Sequence[Path]) -> None:
        self._tree, self._root = tree, root
        self._ini_for = cache(self._nearest_ini)
        self._ini = self._ini_for(root)
        self._top = self._ini.folder or root
        configured = [self._top / folder for folder in self._ini.words("pythonpath")]
        self.interpreter = Interpreter(
            tree, self._top, [*configured, *search_path, root, self._top, self._top / "src"]
        )
        self._surroundings = cache(self._survey)
        self._provider = cache(Provider)

    def _nearest_ini(self, folder: Path) -> Ini:
        return ini_in(self._tree, folder) or (
            Ini() if folder == folder.parent else self._ini_for(folder.parent)
        )

    def answers(self, path: str, names: Sequence[str]) -> dict[str, Answer]:
        """For names that all lie in the file or folder `path`."""
        file = self._root / path
        self.interpreter.refill()
        try:
            if file.name not in (self._tree.names(file.parent) or ()):
                return {name: self._no_file(path, name) for name in names}
            if self._tree.names(file) is not None:
                return {name: self._folder(path, name) for name in names}
            return self._in_file(path, file, names)
        except RecursionError:
            return dict.fromkeys(names, unknown("the code is nested too deeply to follow"))
        finally:
            self.interpreter.unload(file)

    def _in_file(self, path: str, file: Path, names: Sequence[str]) -> dict[str, Answer]:
        if file.suffix != ".py":
            return dict.fromkeys(
                names, unknown("it is not a Python file, so a plugin would collect it")
            )
        around = self._surroundings(file.parent)
        wanted = {word for name in names for word in re.findall(r"\w+", name)}
        module = self.interpreter.load(file, wanted)
        if isinstance(module, Unknown):
            return dict.fromkeys(names, unknown(f"it depends on {module.reason}"))
        if isinstance(around, Surroundings) and module.own("pytest_plugins") is not ABSENT:
            around = self._with_plugins(around.ini, [*around.plugins, module], without=module)
        if isinstance(around, Unknown):
            return dict.fromkeys(names, unknown(f"it depends on {around.reason}"))
        collector = Collector(module, path, around)
        answers = {name: collector.answer(name) for name in names}
        if not around.ini.names_a_file(file) or self._is_ignored(file, around.plugins):
            aside = unknown("pytest collects this file only when it is named on the command line")
            return {
                name: aside if found.existence == Existence.EXISTS else found
                for name, found in answers.items()
            }
        return answers

    def _is_ignored(self, file: Path, plugins: Sequence[Module]) -> bool:
        return any(
            isinstance(pattern, str)
            and fnmatch.fnmatch(str(path), str(plugin.path.parent / pattern))
            for plugin in plugins
            for setting in ("collect_ignore", "collect_ignore_glob")
            if isinstance(patterns := plugin.own(setting), list)
            for pattern in patterns
            for path in (file, *file.parents)
        )

    def _folder(self, path: str, name: str) -> Answer:
        if name != path:
            return missing(f"{path} is a folder, so nothing follows it after `::`")
        return (
            exists(is_group=True)
            if self._holds_files(self._root / path)
            else missing(f"{path} is an empty folder")
        )

    def _holds_files(self, folder: Path, depth: int = 0) -> bool:
        names = self._tree.names(folder)
        inside = (folder / name for name in names or () if name[0] != "." and name != "__pycache__")
        return (
            names is None
            or depth > 20
            or any(self._holds_files(path, depth + 1) for path in inside)
        )

    def _no_file(self, path: str, name: str) -> Answer:
        parts = path.split("/")
        shorter = ["/".join(parts[cut:]) for cut in range(1, len(parts))]
        options = [other for other in shorter if self._is_there(other)]
        options += [
            other
            for top in self._tree.names(self._root) or ()
            if self._is_there(other := f"{top}/{path}")
        ]
        folder = posixpath.dirname(path)
        siblings = self._tree.names(self._root / folder) or ()
        options += [
            posixpath.join(folder, sibling) for sibling in suggest.closest(parts[-1], siblings, 80)
        ]
        return missing(
            f"there is no {path}", *(option + name[len(path) :] for option in options[:3])
        )._replace(is_file_missing=True)

    def _is_there(self, path: str) -> bool:
        file = self._root / path
        return not path.startswith(".") and file.name in (self._tree.names(file.parent) or ())

    def _survey(self, folder: Path) -> Surroundings | Unknown:
        ini = self._ini_for(folder)
        if ini.problem:
            return Unknown(ini.problem)
        if self._ini.folder and any(
            ini.words(key) != self._ini.words(key) for key in _NAMING_OPTIONS
        ):
            return Unknown("which of two configuration files pytest is started with")
        chain = [
            above
            for above in reversed((folder, *folder.parents))
            if above.is_relative_to(self._top)
        ]
        paths = [
            above / "conftest.py"
            for above in chain
            if "conftest.py" in (self._tree.names(above) or ())
        ]
        return self._with_plugins(ini, [self.interpreter.shared(path) for path in paths])

    def _with_plugins(
        self, ini: Ini, conftests: Sequence[Any], without: Module | None = None
    ) -> Surroundings | Unknown:
        """Plugins that are not in the project are taken to change no ids."""
        start = Module(self.interpreter, path=self._top / "conftest.py")
        modules = list(conftests)
        plugins = [
            self.interpreter.import_module(name, 0, start)
            for name in ini.added_options("-p")
            if ":" not in name
        ]
        for module in modules:
            if isinstance(module, Unknown):
                return module
            if module.doubt:
                return Unknown(module.doubt)
            named = module.own("pytest_plugins")
            names = [] if named is ABSENT else [named] if isinstance(named, str) else named
            is_known = isinstance(names, list | tuple) and all(
                isinstance(name, str) and name for name in names
            )
            if not is_known or (names and self.interpreter.is_spoiled(names)):
                return Unknown(f"pytest_plugins in {module.path.name}")
            found = [self.interpreter.import_module(name, 0, module) for name in names]
            modules += [
                plugin for plugin in found if isinstance(plugin, Module) and plugin not in modules
            ]
        plugins = [
            plugin
            for plugin in (*plugins, *modules[len(conftests) :], *conftests)
            if isinstance(plugin, Module)
        ]
        plugins = [plugin for plugin in plugins if plugin is not without]
        return Surroundings(
            ini, plugins, [self._provider(plugin) for plugin in plugins], Hooks.of(plugins)
        )
