"""How any pytest project is treated, and the points at which a preset may differ."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from unwaive.lists import bugs
from unwaive.lists.document import ListFile
from unwaive.lists.match import PytestQuery, Rules
from unwaive.lists.waiver import Dialect
from unwaive.matrix.platforms import Platforms
from unwaive.matrix.stages import Stage
from unwaive.settings.schema import PlatformSettings
from unwaive.util.diagnostics import Diagnostic
from unwaive.util.tree import Tree


class PytestRoot(NamedTuple):
    """A pytest of its own: the folder that its ids start from, and what it needs on PYTHONPATH."""

    root: Path
    pythonpath: tuple[Path, ...] = ()


class Preset:
    waivers = "waives.txt"
    test_root = "."
    dialect: Dialect | None = None
    rules = Rules()
    platforms: Mapping[str, PlatformSettings] = MappingProxyType({})
    timeout = 600.0
    pins_unlinked = False
    title_pattern: str | None = None
    pipeline_flags: tuple[str, ...] = ()
    title_form = ""
    test_lists: tuple[str, ...] = ()
    qa_folder: str | None = None
    # The test function that is run once for each entry that `is_wrapped`.
    wrapper: str | None = None
    wrapper_file: str | None = None

    def recognises(self, root: Path) -> bool:
        return False

    def pytest_root_of(self, test: str, test_root: Path) -> PytestRoot:
        return PytestRoot(test_root)

    def root_of(self, file: Path, test_root: Path) -> Path:
        """The folder that the ids of this file's tests start from."""
        return test_root

    def selection(self, name: str) -> PytestQuery:
        return PytestQuery((name.partition("::")[0],), None, self.rules)

    def is_wrapped(self, name: str) -> bool:
        return False

    def title(self, summary: str, kind: str, bug: str | None) -> str:
        return summary

    def other_roots(self, test_root: Path) -> list[Path]:
        """Folders with tests that lie outside the test root."""
        return []

    def stages(self, root: Path, tree: Tree, fleet: Platforms) -> list[Stage]:
        return []

    def made_at_run_time(self, name: str) -> str | None:
        """Why neither the source nor a plain collection can show that this test exists, if so."""
        return None

    def lint(self, document: ListFile) -> Iterable[Diagnostic]:
        return ()

    def bug_key(self, link: str) -> str:
        """The same text for every spelling of one bug's link."""
        return bugs.key_of(link)
