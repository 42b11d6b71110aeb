"""What may keep a check from running, or its failure from showing."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from unwaive.loosening.scopes import Scope
from unwaive.loosening.syntax import Function, Loop, is_before, is_within, name_of, own_nodes
from unwaive.loosening.weakening import Quote

WAY_ROUND = "a way round the checks was added"
_CONDITIONAL = "a check now holds only under a condition, or its failure is caught"
_CATCHING = ("suppress", "raises", "assertRaises", "assertRaisesRegex")


class Guard(NamedTuple):
    """A condition, a handler or a jump, with what to say if it is new."""

    quote: Quote
    what: str


class Jump(NamedTuple):
    """A `return`, `break` or `continue`, and the function or loop that it cuts short."""

    statement: ast.stmt
    block: ast.stmt

    def may_pass_over(self, node: ast.stmt | ast.expr) -> bool:
        # A `break` also does away with the rounds to come.
        is_ahead = isinstance(self.statement, ast.Break) or is_before(self.statement, node)
        return is_ahead and is_within(node, self.block)

    def as_guard(self, scope: Scope) -> Guard:
        quote = Quote(scope.path, self.statement.lineno, ast.unparse(self.statement))
        return Guard(quote, WAY_ROUND)


def jumps_in(function: ast.stmt) -> Iterator[Jump]:
    if not isinstance(function, Function):
        return
    nodes = list(own_nodes(function))
    loops = [node for node in nodes if isinstance(node, Loop)]
    for node in nodes:
        if isinstance(node, ast.Return) and node is not function.body[-1]:
            yield Jump(node, function)
        elif isinstance(node, ast.Break | ast.Continue):
            around = [loop for loop in loops if is_within(node, loop)]
            yield from (Jump(node, loop) for loop in around[-1:])


def guard_over(child: ast.AST, parent: ast.AST, scope: Scope) -> Guard | None:
    """The guard that a node puts around one of its children."""
    match parent:
        case ast.If(test) | ast.IfExp(test) if child is not test:
            line, text = parent.lineno, f"if {ast.unparse(test)}: ..."
        case ast.Match(subject) if child is not subject:
            line, text = parent.lineno, f"match {ast.unparse(subject)}: ..."
        case ast.Try() | ast.TryStar() if handler := _handler_over(child, parent):
            caught = f" {ast.unparse(handler.type)}" if handler.type else ""
            line, text = handler.lineno, f"except{caught}: ..."
        case ast.With(items) if child in parent.body and any(map(_catches, items)):
            line, text = parent.lineno, f"with {', '.join(map(ast.unparse, items))}: ..."
        case _:
            return None
    return Guard(Quote(scope.path, line, text), _CONDITIONAL)


def _catches(item: ast.withitem) -> bool:
    return name_of(item.context_expr) in _CATCHING


def _handler_over(child: ast.AST, statement: ast.Try | ast.TryStar) -> ast.ExceptHandler | None:
    """The handler that the child is, or the first that may swallow its failure."""
    if isinstance(child, ast.ExceptHandler):
        return child
    swallowing = filter(_swallows, statement.handlers)
    return next(swallowing, None) if child in statement.body else None


def _swallows(handler: ast.ExceptHandler) -> bool:
    last = handler.body[-1]
    fails = isinstance(last, ast.Expr) and name_of(last.value) == "fail"
    may_leave = any(
        isinstance(n, ast.Return | ast.Break | ast.Continue) for n in own_nodes(handler)
    )
    return may_leave or not (fails or isinstance(last, ast.Raise))
