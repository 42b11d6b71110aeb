"""Names and numbers in a test's syntax tree."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator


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


def constants_in(statements: Iterable[ast.stmt]) -> dict[str, float]:
    """Names that are only ever given one number, as a variable or as a parameter's default."""
    values = defaultdict(set)
    for statement in statements:
        for node in ast.walk(statement):
            for name, value in _bindings(node):
                values[name].add(number_of(value))
    constants = {}
    for name, (number, *others) in values.items():
        if number is not None and not others:
            constants[name] = number
    return constants


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    """Each name to which the node gives a value, and that value."""
    if isinstance(node, ast.Assign):
        for target in node.targets:
            yield name_of(target), node.value
    elif isinstance(node, ast.AnnAssign | ast.AugAssign):
        yield name_of(node.target), node.value
    elif isinstance(node, ast.arguments):
        # Defaults belong to the last of the positional parameters.
        positional = zip(reversed(node.args), reversed(node.defaults), strict=False)
        keyword_only = zip(node.kwonlyargs, node.kw_defaults, strict=True)
        for parameter, default in (*positional, *keyword_only):
            yield parameter.arg, default
