"""The tests that the changes to some files reach, by name and with a reason."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from unwaive.impact.codebase import Codebase
from unwaive.impact.differences import Difference, is_inert
from unwaive.impact.parts import Kind, Part
from unwaive.impact.roles import PYTEST_VARIABLES, fixture_of
from unwaive.impact.sharing import side_effects_of, symbols_of
from unwaive.impact.spread import Reached, Spread, runs_code
from unwaive.impact.suite import Suite
from unwaive.results.coverage import bits_of
from unwaive.source.imports import EVERY_NAME
from unwaive.util.files import display_path


def reach_of(suite: Suite, new: Codebase, differences: Mapping[Path, Difference]) -> dict[str, str]:
    """The reason for each name. A function's stands for all its cases, old and new."""
    spread = Spread(suite)
    for path, difference in differences.items():
        for part in difference.old:
            spread.from_part(part, part.label)
        for part in difference.new:
            _spread_addition(spread, new, part)
        _spread_over_classes(spread, difference)
        if path not in new.files:
            spread.from_import(path, display_path(path))
        for importer in _broken_importers(suite.code, new, path, difference):
            spread.from_import(importer.path, importer.label)
    for path, difference in differences.items():
        _spread_new_imports(spread, suite.code, new, path)
        if not all(map(is_inert, difference.new)) and not _tries_import(spread, suite, path):
            spread.from_import(path, display_path(path))
    return dict(_reasons_by_name(suite, spread.reached))


def users_of(suite: Suite, libraries: Iterable[str], fixtures: Iterable[str] = ()) -> list[str]:
    """The tests that use any of these dotted names or fixtures, or what was made with one."""
    spread = Spread(suite)
    requesters = [part for fixture in fixtures for part in suite.code.requesters(fixture)]
    for part in (*suite.code.users_of_foreign(*libraries), *requesters):
        spread.from_hidden_work(part)
    return [suite.coverage.contexts[number] for number in bits_of(spread.selected)]


def _spread_addition(spread: Spread, new: Codebase, part: Part) -> None:
    """A new statement matters to the recorded code by the names that it binds or fills."""
    cause = part.label
    if part.is_script:
        spread.from_hidden_work(part)
        return
    spread.from_names([*symbols_of(part), *side_effects_of(new, part)], cause)
    if fixture := fixture_of(part):
        spread.from_fixture(part, fixture, cause)
    is_for_pytest = not PYTEST_VARIABLES.isdisjoint(part.names)
    if is_for_pytest or EVERY_NAME in part.names or runs_code(new.references(part), part):
        spread.from_import(part.path, cause)


def _spread_over_classes(spread: Spread, difference: Difference) -> None:
    """A class changes with its members, unless a method only has other parameters."""
    statements = [part for part in (*difference.old, *difference.new) if part.kind is not Kind.BODY]
    old = {_method_key(part) for part in difference.old}
    new = {_method_key(part) for part in difference.new}
    for part in statements:
        keeps_its_place = part.kind is Kind.SIGNATURE and _method_key(part) in old & new
        if part.classes and not keeps_its_place:
            spread.from_class(part.path, part.classes, part.label)


def _method_key(part: Part) -> tuple[Kind, str]:
    return part.kind, part.qualified_name


def _broken_importers(
    old: Codebase, new: Codebase, path: Path, difference: Difference
) -> Iterator[Part]:
    """The imports that take a name which the file has lost."""
    bound = {name for part in difference.old if not part.classes for name in part.names}
    lost = bound - new.module_at(path).bindings.keys()
    for part in old.importers(path) if lost else ():
        taken = {name for wanted in part.uses.imports for name in wanted.taken}
        is_still_there = any(other.text == part.text for other in new.module_at(part.path).parts)
        if part.kind is Kind.IMPORT and is_still_there and (taken & lost or EVERY_NAME in lost):
            yield part


def _spread_new_imports(spread: Spread, old: Codebase, new: Codebase, path: Path) -> None:
    """A module that is imported now, or no longer, may fill a registry as it loads."""
    before = _imports_in(old, path)
    after = _imports_in(new, path)
    for code, modules in ((old, before - after), (new, after - before)):
        for module in modules:
            statements = [part for part in code.module_at(module).parts if _may_register(part)]
            filled = {symbol for part in statements for symbol in side_effects_of(code, part)}
            spread.from_names(filled, f"the imports of {display_path(path)}")


def _imports_in(code: Codebase, path: Path) -> set[Path]:
    imports = [part for part in code.module_at(path).parts if part.kind is Kind.IMPORT]
    return {file for part in imports for file in code.imported_by(part)}


def _may_register(part: Part) -> bool:
    return part.kind not in (Kind.BODY, Kind.IMPORT) and not part.is_script


def _tries_import(spread: Spread, suite: Suite, path: Path) -> bool:
    """Whether a test that is selected already would show that the file no longer imports."""
    if suite.is_watched(path) and spread.selected & suite.visitors(path):
        return True
    importers = Spread(suite)
    importers.from_import(path, cause="")
    return bool(spread.selected & importers.selected)


def _reasons_by_name(suite: Suite, reached: list[Reached]) -> Iterator[tuple[str, str]]:
    coverage = suite.coverage
    reasons: dict[int, str] = {}
    for group in reached:
        is_direct = group.link.endswith(f" {group.cause}")
        ending = "which changed" if is_direct else f"and {group.cause} changed"
        reasons |= dict.fromkeys(bits_of(group.contexts), f"{group.link}, {ending}")
    for function, cases in coverage.by_function.items():
        chosen = [case for case in cases if case in reasons]
        if len(chosen) == len(cases):
            yield function, reasons[chosen[0]]
        else:
            yield from ((coverage.contexts[case], reasons[case]) for case in chosen)
