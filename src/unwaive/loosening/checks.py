"""Finds the checks in a test's code, in a form in which two versions can be compared."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from unwaive.loosening.flow import Flow, Place
from unwaive.loosening.guards import Guard, guard_over, jumps_in
from unwaive.loosening.scopes import Namespace, Scope
from unwaive.loosening.syntax import Function, name_of
from unwaive.loosening.terms import Literal, Term, demands_of, negation, subjects_of
from unwaive.loosening.usage import Used
from unwaive.loosening.vocabulary import CHECKING, looser_by_name
from unwaive.loosening.weakening import Quote

_FAILURES = ("fail", "AssertionError")
_MAX_CALL_DEPTH = 4

_CheckNode = ast.Assert | ast.If | ast.Call


@dataclass(frozen=True)
class Check:
    """One demand of an assertion, or of what works as one. `a and b` makes two."""

    scope: Scope
    node: _CheckNode
    term: Term
    guards: tuple[Guard, ...]

    @cached_property
    def text(self) -> str:
        code = ast.unparse(_subject_of(self.node))
        if isinstance(self.node, ast.Assert):
            return f"assert {code}"
        return f"if {code}: ..." if isinstance(self.node, ast.If) else code

    @cached_property
    def quote(self) -> Quote:
        """Its text, with the value of each number that it names."""
        literals = [each for each in self.term.walk() if isinstance(each, Literal)]
        numbers = [
            f"{each.variable} = {each.number:g}"
            for each in literals
            if each.variable and each.variable in self.text and each.number is not None
        ]
        comment = f"  # {', '.join(dict.fromkeys(numbers))}" if numbers else ""
        return Quote(self.scope.path, self.node.lineno, self.text + comment)

    @cached_property
    def subjects(self) -> set[str]:
        return subjects_of(self.term)


def checks_in(code: list[Used]) -> list[Check]:
    return _CheckFinder(Namespace(code)).find()


class _CheckFinder:
    """Walks from the tests into their helpers, so that a call's guards and arguments count."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._entered: set[ast.stmt] = set()
        self._jumps_in = cache(lambda node: list(jumps_in(node)))

    def find(self) -> list[Check]:
        checks: list[Check] = []
        # What no call leads to, such as a fixture, starts a walk of its own.
        for scope in self._namespace.scopes:
            if scope.node not in self._entered:
                checks += self._enter(scope, ())
        # `ok = isclose(a, b, abs_tol=1)` and `assert ok` are one check.
        asserted = {check.term.site.node for check in checks if not check.term.site.is_in_check}
        return [check for check in checks if check.node not in asserted]

    def _enter(self, scope: Scope, guards: tuple[Guard, ...]) -> list[Check]:
        self._entered.add(scope.node)
        checks = list(self._below(scope.node, scope, guards))
        for inner in scope.inner_functions:
            if inner.node not in self._entered:
                checks += self._enter(inner, guards)
        return checks

    def _below(self, parent: ast.AST, scope: Scope, guards: tuple[Guard, ...]) -> Iterator[Check]:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, Function):
                continue
            guard = guard_over(node, parent, scope)
            around = (*guards, guard) if guard else guards
            if isinstance(node, ast.Call):
                yield from self._of_call(node, scope, around, isinstance(parent, ast.Expr))
            elif isinstance(node, ast.Assert | ast.If) and _is_assertion(node):
                yield from self._read(node, scope, around)
            else:
                yield from self._below(node, scope, around)

    def _of_call(
        self, call: ast.Call, scope: Scope, guards: tuple[Guard, ...], is_statement: bool
    ) -> Iterator[Check]:
        inherited = guards + self._jumps_over(call, scope)
        helper = self._namespace.sure_callee_of(call, scope)
        is_checking = _is_checking(call)
        if helper and (is_statement or is_checking) and len(scope.stack) <= _MAX_CALL_DEPTH:
            inner = self._enter(helper, inherited)
            yield from inner
            # Its checks speak for it, unless they cannot show what it was passed.
            takes_more = isinstance(helper.node, Function) and helper.node.args.kwarg
            is_checking = is_checking and bool(takes_more or not inner)
        else:
            # It is there for its value, or may be another function. Its checks count once.
            for callee in self._namespace.callees_of(call, scope):
                if callee.node not in self._entered:
                    yield from self._enter(callee, inherited)
        if is_checking:
            yield from self._read(call, scope, guards)
        else:
            yield from self._below(call, scope, guards)

    def _read(self, node: _CheckNode, scope: Scope, guards: tuple[Guard, ...]) -> Iterator[Check]:
        subject = _subject_of(node)
        term = Flow(self._namespace).read(subject, Place(scope, subject))
        if isinstance(node, ast.If):  # It states when to fail.
            term = negation(term)
        whole = Check(scope, node, term, guards + self._jumps_over(node, scope))
        for demand in demands_of(term):
            yield replace(whole, term=demand)

    def _jumps_over(self, node: _CheckNode, scope: Scope) -> tuple[Guard, ...]:
        jumps = self._jumps_in(scope.node)
        return tuple(jump.as_guard(scope) for jump in jumps if jump.may_pass_over(node))


def _subject_of(node: _CheckNode) -> ast.expr:
    return node if isinstance(node, ast.Call) else node.test


def _is_checking(call: ast.Call) -> bool:
    has_tolerance = any(looser_by_name(keyword.arg or "") for keyword in call.keywords)
    return has_tolerance or bool(CHECKING.fullmatch(name_of(call)))


def _is_assertion(node: ast.Assert | ast.If) -> bool:
    match node:
        case ast.If(body=[only], orelse=[]):
            # What it raises, or else what it calls, returns or assigns.
            action = getattr(only, "exc", None) or getattr(only, "value", None)
            return isinstance(action, ast.AST) and name_of(action) in _FAILURES
    return isinstance(node, ast.Assert)
