"""A scope's statements, each with the conditions under which it runs."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unwaive.source import definitions

Conditions = tuple[ast.expr, ...]


class Branch(NamedTuple):
    """A statement, and all that must be true for it to run."""

    statement: ast.stmt
    conditions: Conditions


def in_words(words: str) -> ast.expr:
    """A condition that is no expression. It is shown as these words."""
    return ast.Name(words)


def negated(condition: ast.expr) -> ast.expr:
    match condition:
        case ast.UnaryOp(ast.Not(), operand):
            return operand
    return ast.UnaryOp(ast.Not(), condition)


def branches(body: Sequence[ast.stmt], conditions: Conditions = ()) -> Iterator[Branch]:
    """Those under `if`, `try`, `with` and loops too, but not those of inner definitions."""
    for statement in body:
        yield Branch(statement, conditions)
        if isinstance(statement, ast.If):
            yield from branches(statement.body, (*conditions, statement.test))
            yield from branches(statement.orelse, (*conditions, negated(statement.test)))
            if isinstance(statement.body[-1], ast.Return):
                conditions = (*conditions, negated(statement.test))
        elif not isinstance(statement, definitions.Definition):
            yield from _within(statement, conditions)


def _within(statement: ast.stmt, conditions: Conditions) -> Iterator[Branch]:
    is_loop = isinstance(statement, ast.For | ast.AsyncFor | ast.While)
    own = (*conditions, in_words("its loop runs")) if is_loop else conditions
    for part in ("body", "orelse", "finalbody"):
        yield from branches(getattr(statement, part, ()), own)
    for handler in getattr(statement, "handlers", ()):
        error = ast.unparse(handler.type) if handler.type else "anything"
        yield from branches(handler.body, (*conditions, in_words(f"{error} is raised")))
    for case in getattr(statement, "cases", ()):
        pattern = ast.unparse(case.pattern)
        yield from branches(case.body, (*conditions, in_words(f"the case is {pattern}")))


def truth_of(condition: ast.expr) -> bool | None:
    """Whether a constant condition is true; None for any other. pytest evaluates a string."""
    match condition:
        case ast.Constant(str(text)):
            return {"True": True, "1": True, "False": False, "0": False}.get(text.strip())
        case ast.Constant(value):
            return bool(value)
        case ast.UnaryOp(ast.Not(), operand):
            truth = truth_of(operand)
            return None if truth is None else not truth
        case ast.BoolOp(operator, operands):
            deciding = isinstance(operator, ast.Or)
            return deciding if deciding in map(truth_of, operands) else None
    return None


def text_of(conditions: Conditions) -> str:
    """All that are not constant, as one expression."""
    varying = [condition for condition in conditions if truth_of(condition) is None]
    if len(varying) > 1:
        return ast.unparse(ast.BoolOp(ast.And(), varying))
    return ast.unparse(varying[0]) if varying else ""


def is_never_true(conditions: Conditions) -> bool:
    return any(truth_of(condition) is False for condition in conditions)
