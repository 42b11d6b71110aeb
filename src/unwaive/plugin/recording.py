"""Records what a real collection found, and every file of the project that it read."""

import os
import sys
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

from unwaive.discovery import records
from unwaive.project.project import Project
from unwaive.source import ini
from unwaive.source.imports import ImportGraph
from unwaive.util import cache, files
from unwaive.util.tree import Tree


class Recording:
    def __init__(self, project: Project, platform: str, path_of: Callable[[Any], str]) -> None:
        self._project, self._platform, self._path_of = project, platform, path_of
        self._found: dict[Path, tuple[str, list[str]]] = {}
        self._incomplete: set[Path] = set()
        self._touched: set[str] = set()
        self._depth = 0
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Test files read data files and list folders to make their parameters."""
        if (
            self._depth
            and event in ("open", "os.scandir", "os.listdir")
            and isinstance(arguments[0], str | os.PathLike)
        ):
            caller = sys._getframe(1).f_code.co_filename
            if "importlib" not in caller and "_pytest" not in caller:
                self._touched.add(f"{Path(arguments[0]).absolute()}{'/' * (event != 'open')}")

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        is_in_file = any(isinstance(node, pytest.File) for node in collector.listchain())
        self._depth += is_in_file
        try:
            report = yield
        finally:
            self._depth -= is_in_file
        if not report.passed:
            self._incomplete.add(collector.path)
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if item.path not in self._found:
            self._found[item.path] = (self._path_of(item), [])
        self._found[item.path][1].append("".join(item.nodeid.partition("::")[1:]))

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config, root = session.config, self._project.root
        if getattr(config, "workerinput", {}).get("workerid", "gw0") != "gw0":
            return
        partly = {
            config.invocation_params.dir / argument.partition("::")[0]
            for argument in config.args
            if "::" in argument
        }
        left_out = {path.resolve() for path in partly | self._incomplete}
        whole = {
            path.resolve(): found
            for path, found in self._found.items()
            if path.resolve() not in left_out
        }

        def named(key: str) -> str:
            return Path(os.path.relpath(key, root)).as_posix() + "/" * key.endswith("/")

        record = records.RecordedCollection(
            {named(key): cache.stamp(Tree(), key) for key in self._shared(set(whole))},
            {
                path: (named(str(file)), cache.stamp(Tree(), str(file)), ids)
                for file, (path, ids) in whole.items()
            },
        )
        written = records.write(
            self._project.state.folder() / "collected", self._platform, record, root
        )
        if reporter := config.pluginmanager.get_plugin("terminalreporter"):
            reporter.write_line(
                f"unwaive: recorded the tests of {len(whole)} of the files in {files.display_path(written)}"
            )

    def _shared(self, tests: set[Path]) -> set[str]:
        roots = (self._project.root, self._project.test_root)

        def is_own(path: Path) -> bool:
            parts = next(
                (path.relative_to(root).parts for root in roots if path.is_relative_to(root)),
                ("..",),
            )
            return not any(
                part[:1] == "." or part in ("site-packages", "__pycache__") for part in parts
            )

        loaded = (
            getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())
        )
        modules = {
            path
            for name in loaded
            if isinstance(name, str) and is_own(path := Path(name).resolve())
        }
        imports = ImportGraph(Tree(), lambda: modules)
        folders = {folder for test in tests for folder in test.parents if is_own(folder)}
        return {
            *(str(path) for path in modules if path not in tests or imports.importers(path)),
            *(str(folder / name) for folder in folders for name in ("conftest.py", *ini.FILES)),
            *(
                key
                for key in self._touched
                if is_own(Path(key).resolve()) and Path(key).resolve() not in tests
            ),
        }
