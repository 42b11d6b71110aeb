"""Inheritance within one file."""

import ast
from collections.abc import Iterator

from unwaive.source import definitions


def names_in_bases(source: bytes) -> set[str]:
    """Every name that appears among the bases of the file's classes. A broken file has none."""
    module = definitions.parse(source)
    if module is None:
        return set()
    bases = []
    for node in ast.walk(module):
        if isinstance(node, ast.ClassDef):
            bases += node.bases
    return {definitions.last_name(node) for base in bases for node in ast.walk(base)}


def classes_by_method(source: bytes) -> dict[str, list[str]]:
    """The `::` names of the file's classes, by each method that they define or inherit.

    The names of the file's functions are left out, and so are classes that only serve as a base.
    """
    module = definitions.parse(source) or ast.Module([], [])
    functions = {node.name for node in definitions.defined_in(module)}
    bases = names_in_bases(source)
    methods: dict[str, set[str]] = {}  # by the class's own name
    by_method: dict[str, list[str]] = {}
    for name, node in _classes_in(module):
        base_names = list(map(definitions.last_name, node.bases))
        own = [member.name for member in definitions.defined_in(node)]
        methods[node.name] = set(own).union(*(methods.get(base, ()) for base in base_names))
        looks_like_a_test = any("Test" in word for word in (node.name, *base_names))
        if looks_like_a_test or node.name not in bases:
            for method in methods[node.name] - functions:
                by_method.setdefault(method, []).append(name)
    return by_method


def _classes_in(scope: ast.AST, prefix: str = "") -> Iterator[tuple[str, ast.ClassDef]]:
    for node in definitions.defined_in(scope):
        if isinstance(node, ast.ClassDef):
            yield prefix + node.name, node
            yield from _classes_in(node, f"{prefix}{node.name}::")
