"""`import` statements. Each binds Lazy values: no module is read until something needs it."""

import ast
from functools import partial
from typing import Any

from unwaive.discovery.evaluation import attributes
from unwaive.discovery.evaluation.scopes import StarImport
from unwaive.discovery.evaluation.values import ABSENT, Lazy, Module, Runtime, Scope, Unknown

_ABSOLUTE = 0  # the level of an import without leading dots


def run_import(statement: ast.Import, scope: Scope) -> None:
    for alias in statement.names:
        if alias.asname:
            module_name = alias.name
        else:
            module_name, _, _ = alias.name.partition(".")
        load = partial(scope.runtime.import_module, module_name, _ABSOLUTE, scope.module)
        scope.bind(alias.asname or module_name, Lazy(load, origin=_no_text))


def _no_text() -> bytes:
    """The origin of a whole module. That is never a fixture, so there is nothing to search."""
    return b""


def run_import_from(statement: ast.ImportFrom, scope: Scope) -> None:
    runtime = scope.runtime
    importer = scope.module
    module_name = statement.module or ""
    source = Lazy(partial(runtime.import_module, module_name, statement.level, importer))
    origin = partial(runtime.text_of, module_name, statement.level, importer)
    for alias in statement.names:
        if alias.name == "*":
            _import_star(statement, source, importer)
        else:
            load = partial(_import_member, runtime, source, alias.name)
            scope.bind(alias.asname or alias.name, Lazy(load, origin=origin))


def _import_member(runtime: Runtime, source: Lazy, name: str) -> Any:
    value = attributes.get(runtime, source.force(), name)
    return Unknown(f"the import of {name}") if value is ABSENT else value


def _import_star(statement: ast.ImportFrom, source: Lazy, importer: Module) -> None:
    """Records a star import. In test code it is followed at once, because it may bring tests."""
    importer.stars.append(StarImport(source, earlier_names=set(importer.names)))
    if importer.is_library:
        return
    module = source.force()
    if not isinstance(module, Module) or module.open:
        importer.open = importer.open or f"the star import at {importer.where(statement)}"
        importer.foreign_star = True
