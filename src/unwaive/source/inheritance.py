"""Inheritance within one file."""

import ast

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
