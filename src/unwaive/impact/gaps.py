"""Finds tests for which a record contradicts the code: it lacks a call that they must have made."""

import ast
from collections.abc import Iterator
from itertools import takewhile

from unwaive.impact.parts import Kind, Part
from unwaive.impact.references import Symbol
from unwaive.impact.sharing import callees_of
from unwaive.impact.suite import Suite
from unwaive.results.coverage import Contexts
from unwaive.source.definitions import last_name

_STRAIGHT = (ast.Expr, ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Assert, ast.Return)
_MAY_NOT_RUN = (ast.Lambda, ast.IfExp, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)


def tests_with_gaps(suite: Suite) -> Contexts:
    gaps = 0
    for part in suite.parts_run_by(suite.coverage.tests):
        is_seen = suite.is_watched(part.path) or suite.cases_of(part)
        if part.kind is not Kind.BODY or not is_seen:
            continue
        statements = takewhile(lambda node: isinstance(node, _STRAIGHT), part.nodes)
        called = {name for statement in statements for name in _surely_called_in(statement)}
        for callee in callees_of(suite.code, part) if called else ():
            name = callee.classes[-1] if callee.classes else callee.name
            if name in called and _is_entered_by_any_call(suite, callee, name):
                gaps |= suite.entrants(part) & ~suite.entrants(callee)
    return gaps & suite.coverage.tests


def _surely_called_in(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.BoolOp(_, [first, *_]) | ast.Assert(first):
            yield from _surely_called_in(first)
        case _ if not isinstance(node, _MAY_NOT_RUN):
            if isinstance(node, ast.Call):
                yield last_name(node.func)
            for child in ast.iter_child_nodes(node):
                yield from _surely_called_in(child)


def _is_entered_by_any_call(suite: Suite, callee: Part, name: str) -> bool:
    """Not so for a generator, or what a decorator or a test's patch may stand in for."""
    is_lazy = isinstance(callee.function, ast.AsyncFunctionDef) or "Yield" in callee.text
    is_patched = any(name in part.uses.strings for part in suite.code.readers(Symbol(None, name)))
    is_on_record = suite.is_watched(callee.path) and suite.entrants(callee)
    return bool(is_on_record and not (is_lazy or is_patched or callee.decorators))
