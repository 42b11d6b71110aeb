"""Small faults to plant in a project's Python, chosen at random."""

import ast
import random
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple


class Kind(StrEnum):
    RAISES = "a body raises"
    NEGATED = "a body's condition is negated"
    CONSTANT = "a constant changes"
    SIGNATURE = "a signature changes"


HOW_MANY = {Kind.RAISES: 20, Kind.NEGATED: 10, Kind.CONSTANT: 10, Kind.SIGNATURE: 10}
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Fault(NamedTuple):
    """Puts `new` in the place of a node's text."""

    kind: Kind
    path: Path
    node: ast.AST
    new: str

    def __str__(self):
        return f"{self.kind}, {self.path.name}:{self.node.lineno}"

    def planted_in(self, source):
        lines = source.splitlines(keepends=True)
        start = sum(map(len, lines[: self.node.lineno - 1])) + self.node.col_offset
        end = sum(map(len, lines[: self.node.end_lineno - 1])) + self.node.end_col_offset
        return source[:start] + self.new.encode() + source[end:]


def choose(folder, seed):
    """As many faults of each kind as HOW_MANY says, from anywhere in the folder."""
    possible = [fault for path in sorted(folder.rglob("*.py")) for fault in faults_in(path)]
    dice = random.Random(seed)
    chosen = []
    for kind, number in HOW_MANY.items():
        chosen += dice.sample([fault for fault in possible if fault.kind is kind], number)
    return chosen


def faults_in(path) -> Iterator[Fault]:
    source = path.read_text()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, FUNCTIONS):
            yield from faults_of_function(path, source, node)
        elif isinstance(node, ast.Module | ast.ClassDef):
            yield from faults_of_constants(path, node)


def faults_of_function(path, source, function):
    first = next(filter(does_something, function.body), None)
    if not first:
        return
    if not getattr(first, "decorator_list", None):
        indent = " " * first.col_offset
        new = f"[][0]\n{indent}{ast.get_source_segment(source, first)}"
        yield Fault(Kind.RAISES, path, first, new)
    if branch := next((node for node in function.body if isinstance(node, ast.If)), None):
        yield Fault(Kind.NEGATED, path, branch.test, f"not ({ast.unparse(branch.test)})")
    arguments = function.args
    if arguments.args and not arguments.defaults:
        last = arguments.args[-1]
        yield Fault(Kind.SIGNATURE, path, last, f"{ast.unparse(last)}, planted")
    elif arguments.defaults and is_changeable(arguments.defaults[-1]):
        default = arguments.defaults[-1]
        yield Fault(Kind.SIGNATURE, path, default, changed(default))


def faults_of_constants(path, scope):
    for statement in scope.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            literals = filter(is_changeable, ast.walk(statement.value))
            if literal := next(literals, None):
                yield Fault(Kind.CONSTANT, path, literal, changed(literal))


def does_something(statement):
    """Unlike a docstring, or `...`."""
    return not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))


def is_changeable(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, int | str)


def changed(literal):
    value = literal.value
    if isinstance(value, bool):
        return repr(not value)
    return repr(value + 1 if isinstance(value, int) else value + "x")
