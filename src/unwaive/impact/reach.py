"""The tests that the changes to some files reach, by name and with a reason."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path

from unwaive.impact.codebase import Codebase
from unwaive.impact.differences import Difference, is_inert
from unwaive.impact.parts import Kind, Part
from unwaive.impact.references import Symbol
from unwaive.impact.roles import PYTEST_VARIABLES, fixture_of
from unwaive.impact.sharing import side_effects_of, symbols_of
from unwaive.impact.spread import Spread, runs_code
from unwaive.impact.suite import Suite
from unwaive.impact.worklist import Step
from unwaive.results.coverage import bits_of
from unwaive.source.imports import EVERY_NAME
from unwaive.source.modules import PACKAGE_FILE
from unwaive.util.files import display_path


def reach_of(suite: Suite, new: Codebase, differences: Mapping[Path, Difference]) -> dict[str, str]:
    """The reason for each name. A function's stands for all its cases, old and new."""
    change = _Change(suite, new)
    for path, difference in differences.items():
        change.follow(path, difference)
    for path, difference in differences.items():
        if not all(map(is_inert, difference.new)):
            change.have_import_tried(path)
    return dict(change.reasons())


def users_of(suite: Suite, libraries: Iterable[str], fixtures: Iterable[str] = ()) -> list[str]:
    """The tests that use any of these dotted names or fixtures, or what was made with one."""
    spread = Spread(suite)
    requesters = [part for fixture in fixtures for part in suite.code.requesters(fixture)]
    for part in (*suite.code.users_of_foreign(*libraries), *requesters):
        spread.work.follow(spread.altered, part, suite.coverage.tests, cause="")
    return [suite.coverage.contexts[number] for number in bits_of(spread.work.selected)]


class _Change:
    """Starts the spread from each thing that differs between the recorded code and the `new`."""

    def __init__(self, suite: Suite, new: Codebase) -> None:
        self._suite = suite
        self._old = suite.code
        self._new = new
        self._spread = Spread(suite)

    def follow(self, path: Path, difference: Difference) -> None:
        for part in difference.old:
            self._start(self._spread.altered, part, part.label)
        for body in difference.within:
            self._start(self._spread.altered_within, body, body.label)
        for part in difference.new:
            self._follow_addition(part)
        for member in _members_changing_their_class(difference):
            for class_part in self._old.classes_behind(path, member.classes)[:1]:
                self._start(self._spread.rebound, class_part, member.label)
        if path not in self._new.files:
            self._start(self._spread.imported, path, display_path(path))
        for importer in self._broken_importers(path, difference):
            self._start(self._spread.imported, importer.path, display_path(path))
        self._follow_other_imports(path)
        self._follow_exports(path)

    def have_import_tried(self, path: Path) -> None:
        """Selects the file's importers, unless a selected test would show that it fails to load."""
        selected = self._spread.work.selected
        if self._suite.is_watched(path) and selected & self._suite.visitors(path):
            return
        importers = Spread(self._suite)
        importers.work.follow(importers.imported, path, self._suite.coverage.everyone, cause="")
        if not selected & importers.work.selected:
            self._start(self._spread.imported, path, display_path(path))

    def reasons(self) -> Iterator[tuple[str, str]]:
        coverage = self._suite.coverage
        by_case: dict[int, str] = {}
        for contexts, link, cause in self._spread.work.reached:
            ending = "which changed" if link.endswith(f" {cause}") else f"and {cause} changed"
            by_case |= dict.fromkeys(bits_of(contexts), f"{link}, {ending}")
        for function, cases in coverage.by_function.items():
            chosen = [case for case in cases if case in by_case]
            if len(chosen) == len(cases):
                yield function, by_case[chosen[0]]
            else:
                yield from ((coverage.contexts[case], by_case[case]) for case in chosen)

    def _follow_addition(self, part: Part) -> None:
        """A new statement matters to the recorded code by the names that it binds or fills."""
        if part.is_script:
            self._start(self._spread.rebound, part, part.label)
            return
        for symbol in symbols_of(part):
            self._start(self._spread.redefined, symbol, part.label)
        self._refill(side_effects_of(self._new, part), part.label)
        if fixture_of(part):
            self._start(self._spread.fixture_altered, part, part.label)
        may_do_anything = EVERY_NAME in part.names or not PYTEST_VARIABLES.isdisjoint(part.names)
        if may_do_anything or runs_code(self._new.references(part), part):
            self._start(self._spread.imported, part.path, part.label)

    def _broken_importers(self, path: Path, difference: Difference) -> Iterator[Part]:
        """The imports that still take a name which the file has lost."""
        bound = {name for part in difference.old if not part.classes for name in part.names}
        lost = bound - self._new.module_at(path).bindings.keys()
        for part in self._old.importers(path) if lost else ():
            taken = {name for wanted in part.uses.imports for name in wanted.taken}
            takes_lost_name = part.kind is Kind.IMPORT and (taken & lost or EVERY_NAME in lost)
            successors = self._new.module_at(part.path).parts if takes_lost_name else ()
            if any(other.text == part.text for other in successors):
                yield part

    def _follow_other_imports(self, path: Path) -> None:
        """A module that is imported now, or no longer, may fill a registry as it loads."""
        before = _imports_in(self._old, path)
        after = _imports_in(self._new, path)
        cause = f"an import of {display_path(path)}"
        for code, modules in ((self._old, before - after), (self._new, after - before)):
            parts = [part for module in modules for part in code.module_at(module).parts]
            running = [part for part in parts if part.kind is not Kind.BODY and not part.is_script]
            filled = {symbol for part in running for symbol in side_effects_of(code, part)}
            self._refill(filled, cause)
        for module in before - after:
            # Only an import makes a submodule an attribute of its package.
            others = [part for part in self._new.importers(module) if part.kind is Kind.IMPORT]
            if path.name == PACKAGE_FILE or not others:
                self._redefine(module, self._old.module_at(module).bindings, cause)

    def _follow_exports(self, path: Path) -> None:
        """`__all__` says what `import *` takes, which fails if a name in it is not there."""
        old = self._old.module_at(path)
        new = self._new.module_at(path)
        cause = f"what {display_path(path)} exports"
        if "__all__" in old.bindings or "__all__" in new.bindings:
            self._redefine(path, old.exports ^ new.exports, cause)
        if (new.exports - new.bindings.keys()) - (old.exports - old.bindings.keys()):
            self._start(self._spread.imported, path, cause)

    def _redefine(self, path: Path, names: Iterable[str], cause: str) -> None:
        for name in names:
            self._start(self._spread.redefined, Symbol(path, name), cause)

    def _refill(self, symbols: Iterable[Symbol], cause: str) -> None:
        for symbol in symbols:
            self._spread.work.follow(
                self._spread.redefined, symbol, self._suite.coverage.tests, cause
            )

    def _start(self, step: Step, subject: Hashable, cause: str) -> None:
        self._spread.work.follow(step, subject, self._suite.coverage.everyone, cause)


def _members_changing_their_class(difference: Difference) -> Iterator[Part]:
    """All do, but for a method that was there before and still is."""
    old = {part.qualified_name for part in difference.old if part.kind is Kind.SIGNATURE}
    new = {part.qualified_name for part in difference.new if part.kind is Kind.SIGNATURE}
    for part in (*difference.old, *difference.new):
        keeps_its_place = part.kind is Kind.BODY or part.qualified_name in old & new
        if part.classes and not keeps_its_place:
            yield part


def _imports_in(code: Codebase, path: Path) -> set[Path]:
    imports = [part for part in code.module_at(path).parts if part.kind is Kind.IMPORT]
    return {file for part in imports for file in code.imported_by(part)}
