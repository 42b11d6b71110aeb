"""What importing a file may do to other modules, and so to the tests of other files."""

import ast
import re
from collections.abc import Iterator

from unwaive.source import definitions

# These only build a value.
_HARMLESS_CALL = re.compile(
    r"pytest\.(mark\..*|param|fixture|approx)|dict|list|set|frozenset|tuple|range|sorted|len|Path"
    r"|re\.compile|logging\.getLogger|os\.(getenv|environ\.get|path\.\w+)|(dataclasses\.)?field"
)


def effects_of(source: bytes) -> list[str]:
    """The statements that call something, or assign to what is not their own, on import."""
    module = definitions.parse(source)
    statements = _run_on_import(module) if module else ()
    return [ast.dump(each) for each in statements if any(map(_may_act, ast.walk(each)))]


def _run_on_import(scope: ast.Module | ast.ClassDef) -> Iterator[ast.stmt]:
    for statement in scope.body:
        if isinstance(statement, ast.ClassDef):
            yield from _run_on_import(statement)
        elif not isinstance(statement, definitions.Definition):
            yield statement


def _may_act(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return not _HARMLESS_CALL.fullmatch(ast.unparse(node.func))
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)
