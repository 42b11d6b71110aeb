"""Turns what the monitors of one process and its children tell into a coverage record."""

import os
import sys
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from unwaive.recorder.boot.unwaive_monitor import IMPORTING, LOST, Entry, Monitor
from unwaive.recorder.children import Children
from unwaive.results.coverage import (
    INNER,
    LOADED,
    MODULE,
    OUTSIDE_TESTS,
    SET_UP,
    RecordBuilder,
    digest_of,
)
from unwaive.source.locations import SourceLocator
from unwaive.util.errors import UnwaiveError
from unwaive.util.git import Repository
from unwaive.util.tree import Tree


class Recorder:
    """Records from when it is made. Its owner says whose work each stretch was."""

    def __init__(self, start: Path) -> None:
        if not hasattr(sys, "monitoring"):
            raise UnwaiveError(
                "--unwaive-coverage needs Python 3.12 or newer; on this one, "
                "run `pytest --cov --cov-context=test` with pytest-cov, and ingest its .coverage"
            )
        repository = Repository.around(start)
        if not repository:
            raise UnwaiveError("--unwaive-coverage needs a git checkout; run it in one")
        files = repository.files("*.py")
        self._top = repository.root.as_posix()
        self._locator = SourceLocator(files)
        self._own_file = cache(self._find_own_file)
        self._rows_of = cache(self._find_rows)
        self._entries: list[Entry] = []
        self._children: Children | None = None
        self.builder = RecordBuilder()
        self.builder.number_of(OUTSIDE_TESTS)
        self.digests: dict[str, str] = {}
        self.doubtful: set[str] = set()

        # What these did as they were imported has not been seen.
        too_early = set(map(self._own_file, _imported_files()))
        self._watched = set(files) - too_early
        for file in sorted(self._watched):
            self.builder.watch(file)
        self._monitor = Monitor(self._own_file, self._entries.append)
        if not self._monitor.start():
            raise UnwaiveError("other tools have taken all of sys.monitoring; run without one")

    def follow_children(self) -> None:
        self._children = Children()

    def credit(self, context: str, *, is_last: bool = False) -> None:
        """All that has been entered since the last call was this context's work."""
        entries = self._entries.copy()
        del self._entries[: len(entries)]  # Another thread may have added more meanwhile.
        self._monitor.rearm()
        self._add(entries, [context])
        if self._children:
            for child in self._children.ended_after(context, is_last=is_last):
                self._add(child.entries, child.contexts)
                self._add_as_set_up(child.entries, child.contexts)  # A fixture may have started it.

    @contextmanager
    def setting_up(self, context: str) -> Iterator[None]:
        """Notes apart what a shared fixture enters."""
        self._monitor.rearm()
        start = len(self._entries)
        try:
            yield
        finally:
            self._add_as_set_up(self._entries[start:], [context])

    def stop(self) -> None:
        self._monitor.stop()
        if self._children:
            self._children.close()
            self._children = None

    def _add(self, entries: Iterable[Entry], contexts: list[str]) -> None:
        distinct = set(entries)
        if (LOST, "", "") in distinct:
            self.doubtful.update(contexts)
        rows = [row for entry in distinct for row in self._rows_of(entry)]
        for number in map(self.builder.number_of, dict.fromkeys(contexts)):
            for row in rows:
                row.append(number)

    def _add_as_set_up(self, entries: Iterable[Entry], contexts: list[str]) -> None:
        self._add([(kind, file, SET_UP + function) for kind, file, function in entries], contexts)

    def _find_rows(self, entry: Entry) -> list["array[int]"]:
        """Where the tests that made an entry are noted. What holds for all of them is noted now."""
        kind, filename, function = entry
        file = self._own_file(filename)
        if file not in self._watched:
            return []
        if file not in self.digests:
            self.digests[file] = digest_of(Tree().read(Path(filename)) or b"")
        outermost, is_inner, _ = function.partition(".<locals>")
        names = [outermost, INNER + outermost] if is_inner else [outermost]
        rows = [self.builder.entrants(file, name) for name in names]
        for row in rows if kind == IMPORTING else ():
            row.append(self.builder.number_of(OUTSIDE_TESTS))
        if function != MODULE:
            return rows
        # An imported module's own code is no test's work, but a script's is.
        loaders = self.builder.entrants(file, LOADED)
        return [loaders] if kind == IMPORTING else [loaders, *rows]

    def _find_own_file(self, filename: str) -> str | None:
        if not filename.endswith(".py"):
            return None
        return self._locator.find(os.path.realpath(filename), self._top)


def _imported_files() -> list[str]:
    # Asking a lazy module for the attribute could make it load.
    files = [getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.values()]
    return [file for file in files if isinstance(file, str)]
