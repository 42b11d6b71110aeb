"""What others can rely on in a module that they import.

By the time they look, any of its functions may have been called, and any other importer has run.
"""

import re
from collections.abc import Collection, Iterator

from unwaive.discovery.evaluation import invalidation
from unwaive.discovery.evaluation.effects import MUTATORS
from unwaive.discovery.evaluation.values import Module, Unknown

_MUTATOR = "|".join(MUTATORS)
_CHANGE = re.compile(
    rf"""
    \b(?P<container>\w++)
    (?: \.(?:{_MUTATOR})\(            # name.append(
      | \[[^\n=]*\][ ]*\+?=[^=]       # name[key] = or +=
      | [ ]*\+=                       # name +=
    )
    | global[ ](?P<globals>[\w, ]+)
    """,
    re.VERBOSE,
)


def share(module: Module) -> None:
    """Marks the module's containers as shared, and invalidates whatever may change later."""
    runtime = module.runtime
    file_name = module.path.name
    containers = {
        name: value for name, value in module.names.items() if isinstance(value, list | dict | set)
    }
    for container in containers.values():
        runtime.share(container)
    for name in _names_changed_later(module.source, containers):
        reason = f"{name}, which code in {file_name} changes"
        if name in containers:
            invalidation.invalidate_value(runtime, containers[name], reason)
        elif name in module.names:
            module.store(name, Unknown(reason))
    for name, container in containers.items():
        if not container:
            runtime.spoil_container(container, f"{name} in {file_name}, which other code may fill")


def _names_changed_later(source: str, containers: Collection[str]) -> set[str]:
    """The containers that a function changes, and the names that one declares global.

    They are read from the text, because the bodies of a library's functions are not parsed.
    """
    names: set[str] = set()
    if not containers and "global " not in source:
        return names
    for change in _changes_in_functions(source):
        if change["globals"]:
            names.update(change["globals"].replace(",", " ").split())
        elif change["container"] in containers:
            names.add(change["container"])
    return names


def _changes_in_functions(source: str) -> Iterator[re.Match[str]]:
    in_function = False
    for line in source.splitlines():
        starts_top_level_statement = line[:1].isalpha()
        if starts_top_level_statement:
            in_function = line.startswith(("def ", "async def ", "class "))
        # Looking for these first spares most lines the pattern.
        elif in_function and ("=" in line or "(" in line or "global" in line):
            yield from _CHANGE.finditer(line)
