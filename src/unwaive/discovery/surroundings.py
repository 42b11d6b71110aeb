"""The configuration, conftest.py files and plugins that apply to a test file."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from unwaive.discovery.evaluation.interpreter import Interpreter
from unwaive.discovery.evaluation.values import ABSENT, Module, Unknown
from unwaive.discovery.fixtures import Provider
from unwaive.discovery.hooks import Hooks
from unwaive.discovery.state.variables import Variable
from unwaive.source.ini import Ini, ini_in
from unwaive.util.tree import Tree

_OPTIONS_THAT_SHAPE_IDS = ("python_files", "python_classes", "python_functions", "usefixtures")


@dataclass
class Surroundings:
    """What applies to every test file of a folder."""

    ini: Ini
    plugins: list[Module]  # conftest.py files among them
    providers: list[Provider]  # one for each plugin
    hooks: Hooks

    def collects_unasked(self, file: Path) -> bool:
        """Whether pytest would collect the file when it is given only a folder."""
        if not self.ini.names_a_file(file):
            return False
        return not any(_ignores(plugin, file) for plugin in self.plugins)


def _ignores(plugin: Module, file: Path) -> bool:
    """Whether the plugin tells pytest to ignore the file, or a folder above it."""
    for setting in ("collect_ignore", "collect_ignore_glob"):
        patterns = plugin.own(setting)
        if not isinstance(patterns, list):
            continue
        for pattern in patterns:
            if isinstance(pattern, str) and _covers(plugin.path.parent / pattern, file):
                return True
    return False


def _covers(glob: Path, file: Path) -> bool:
    return any(fnmatch.fnmatch(str(path), str(glob)) for path in (file, *file.parents))


class SurroundingsLoader:
    """Works out the surroundings of the files below one test root, once for each folder.

    Plugins that are not in the project are taken to change no ids.
    """

    def __init__(
        self, tree: Tree, root: Path, search_path: Sequence[Path], changing: Mapping[Variable, str]
    ) -> None:
        self._tree = tree
        self._ini_for = cache(self._find_nearest_ini)
        self._provider_for = cache(Provider)
        self.for_folder = cache(self._load_folder)

        self._root_ini = self._ini_for(root)
        self._rootdir = self._root_ini.folder or root  # in pytest's sense
        pythonpath = [self._rootdir / folder for folder in self._root_ini.words("pythonpath")]
        import_path = [*pythonpath, *search_path, root, self._rootdir, self._rootdir / "src"]
        self.interpreter = Interpreter(tree, self._rootdir, import_path, changing)

    def add_plugins_of(self, module: Module, surroundings: Surroundings) -> Surroundings | Unknown:
        """The surroundings, with any plugins that a test module names in `pytest_plugins`."""
        if module.own("pytest_plugins") is ABSENT:
            return surroundings
        plugins = self._load_plugins(surroundings.ini, [*surroundings.plugins, module])
        if isinstance(plugins, Unknown):
            return plugins
        others = [plugin for plugin in plugins if plugin is not module]
        return self._assemble(surroundings.ini, others)

    def _find_nearest_ini(self, folder: Path) -> Ini:
        if ini := ini_in(self._tree, folder):
            return ini
        if folder == folder.parent:
            return Ini()
        return self._ini_for(folder.parent)

    def _load_folder(self, folder: Path) -> Surroundings | Unknown:
        ini = self._ini_for(folder)
        if ini.problem:
            return Unknown(ini.problem)
        if self._differs_from_root_ini(ini):
            return Unknown("which of two configuration files pytest is started with")
        conftests = [self.interpreter.shared(path) for path in self._conftest_paths(folder)]
        plugins = self._load_plugins(ini, conftests)
        if isinstance(plugins, Unknown):
            return plugins
        return self._assemble(ini, plugins)

    def _differs_from_root_ini(self, ini: Ini) -> bool:
        if not self._root_ini.folder:
            return False
        return any(ini.words(key) != self._root_ini.words(key) for key in _OPTIONS_THAT_SHAPE_IDS)

    def _conftest_paths(self, folder: Path) -> list[Path]:
        """The conftest.py files that apply to a folder, outermost first."""
        paths = []
        for above in reversed((folder, *folder.parents)):
            if not above.is_relative_to(self._rootdir):
                continue
            if "conftest.py" in (self._tree.names(above) or ()):
                paths.append(above / "conftest.py")
        return paths

    def _load_plugins(
        self, ini: Ini, conftests: Sequence[Module | Unknown]
    ) -> list[Module] | Unknown:
        """The plugins of `-p` options, then those of `pytest_plugins`, then the conftests."""
        importer = Module(self.interpreter, path=self._rootdir / "conftest.py")
        # A name with a colon is `-p no:NAME`, which turns a plugin off.
        option_names = [name for name in ini.added_options("-p") if ":" not in name]
        from_options = self._import_plugins(option_names, importer)

        modules = list(conftests)
        for module in modules:  # The list grows as it is read, for a plugin may name others.
            named = self._plugins_named_by(module)
            if isinstance(named, Unknown):
                return named
            modules += [plugin for plugin in named if plugin not in modules]
        from_variables = modules[len(conftests) :]

        in_order = (*from_options, *from_variables, *conftests)
        return [plugin for plugin in in_order if isinstance(plugin, Module)]

    def _plugins_named_by(self, module: Module | Unknown) -> list[Module] | Unknown:
        """The project's modules in this one's `pytest_plugins`."""
        if isinstance(module, Unknown):
            return module
        if module.doubt:
            return Unknown(module.doubt)
        names = module.own("pytest_plugins")
        if names is ABSENT:
            return []
        if isinstance(names, str):
            names = [names]
        if not _is_list_of_names(names) or (names and self.interpreter.is_spoiled(names)):
            return Unknown(f"pytest_plugins in {module.path.name}")
        return self._import_plugins(names, module)

    def _import_plugins(self, names: Sequence[str], importer: Module) -> list[Module]:
        imported = [self.interpreter.import_module(name, 0, importer) for name in names]
        return [plugin for plugin in imported if isinstance(plugin, Module)]

    def _assemble(self, ini: Ini, plugins: list[Module]) -> Surroundings:
        providers = [self._provider_for(plugin) for plugin in plugins]
        return Surroundings(ini, plugins, providers, Hooks.of(plugins))


def _is_list_of_names(value: object) -> bool:
    if not isinstance(value, list | tuple):
        return False
    return all(isinstance(name, str) and name for name in value)
