"""Names, numbers and scopes in a test's syntax tree."""

import ast
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef
Loop = ast.For | ast.AsyncFor | ast.While


def name_of(node: ast.AST) -> str:
    """The last word of a name, an attribute or what is called. Anything else has ""."""
    if isinstance(node, ast.Call):
        node = node.func
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    return ""


def number_of(node: ast.AST | None) -> float | None:
    """The value of a number that is written out."""
    match node:
        case ast.Constant(bool()):
            return None
        case ast.Constant(int() | float() as number):
            return number
        case ast.UnaryOp(ast.USub(), operand):
            magnitude = number_of(operand)
            return -magnitude if magnitude else None
    return None


def is_own_member(node: ast.AST) -> bool:
    """Whether it is an attribute of `self` or `cls`."""
    return isinstance(node, ast.Attribute) and name_of(node.value) in ("self", "cls")


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """All below the node, in order, except the insides of the functions that it defines."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, Function | ast.Lambda):
            yield from own_nodes(child)


def is_before(one: ast.stmt | ast.expr, other: ast.stmt | ast.expr) -> bool:
    """Whether the one ends before the other starts."""
    end = (one.end_lineno or 0, one.end_col_offset or 0)
    return end <= (other.lineno, other.col_offset)


def is_within(inner: ast.stmt | ast.expr, outer: ast.stmt | ast.expr) -> bool:
    """Whether a node lies in another, given that it is not around it."""
    return not is_before(inner, outer) and not is_before(outer, inner)
