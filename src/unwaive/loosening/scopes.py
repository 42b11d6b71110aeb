"""Where the names in a test's code are looked up."""

import ast
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from unwaive.loosening.bindings import RETURNED, Binding, How, bindings_in
from unwaive.loosening.syntax import Function, is_own_member, name_of, own_nodes
from unwaive.loosening.usage import Used
from unwaive.loosening.vocabulary import CHECKING, CONVERSIONS, INEXACT, REDUCTIONS


@dataclass(frozen=True)
class Scope:
    """A function, a class or a statement at the top of a file."""

    path: Path
    node: ast.stmt
    call: ast.Call | None = None  # that by which a function was entered
    caller: "Scope | None" = None
    outer: "Scope | None" = None  # the function around it

    @property
    def bindings(self) -> dict[str, list[Binding]]:
        return bindings_in(self.node)

    @property
    def stack(self) -> list[ast.stmt]:
        """Itself, and all that led to it by calls."""
        return [self.node, *(self.caller.stack if self.caller else ())]

    @cached_property
    def inputs(self) -> set[str]:
        """The variables from which the code under test makes the values of others."""
        values = [
            binding.value
            for name, bindings in self.bindings.items()
            for binding in bindings
            if name != RETURNED and binding.how is not How.ADDED_TO
        ]
        calls = [node for value in values for node in ast.walk(value) if isinstance(node, ast.Call)]
        arguments = []
        for call in calls:
            if not is_understood(name_of(call)) and name_of(call) not in ("zip", "enumerate"):
                arguments += [*call.args, *(keyword.value for keyword in call.keywords)]
        return set(map(name_of, arguments))

    @cached_property
    def inner_functions(self) -> list["Scope"]:
        functions = [node for node in own_nodes(self.node) if isinstance(node, Function)]
        return [Scope(self.path, function, outer=self) for function in functions]


def is_understood(callee: str) -> bool:
    """Whether a function of this name judges or reshapes values, and does not produce them."""
    is_known = callee in REDUCTIONS or callee in CONVERSIONS
    return is_known or bool(INEXACT.fullmatch(callee) or CHECKING.fullmatch(callee))


class Namespace:
    """The functions and constants in the code of a test."""

    def __init__(self, code: list[Used]) -> None:
        self.scopes = [Scope(used.path, used.node) for used in code]
        self.classes = [scope for scope in self.scopes if isinstance(scope.node, ast.ClassDef)]
        self._functions: dict[str, list[Scope]] = defaultdict(list)
        self._assigners: dict[str, list[Scope]] = defaultdict(list)
        for scope in self.scopes:
            if isinstance(scope.node, Function):
                self._functions[scope.node.name].append(scope)
            elif not isinstance(scope.node, ast.ClassDef):
                for name in scope.bindings:
                    self._assigners[name].append(scope)

    def functions_called(self, name: str, user: Scope) -> list[Scope]:
        """Those that a plain name may stand for. The nearest hide the rest."""
        inner = [each for each in user.inner_functions if getattr(each.node, "name", "") == name]
        return inner or _nearest(self._functions.get(name, []), user)

    def callees_of(self, call: ast.Call, user: Scope) -> list[Scope]:
        """All the functions that it may enter, other than those under way."""
        if isinstance(call.func, ast.Name):
            callees = self.functions_called(call.func.id, user)
        else:
            callees = self._functions.get(name_of(call), [])
        return [callee for callee in callees if callee.node not in user.stack]

    def sure_callee_of(self, call: ast.Call, user: Scope) -> Scope | None:
        """The function as this call enters it, if there is no doubt which it is."""
        callees = self.callees_of(call, user)
        is_direct = isinstance(call.func, ast.Name) or is_own_member(call.func)
        if len(callees) != 1 or not is_direct:
            return None
        [callee] = callees
        return Scope(callee.path, callee.node, call, caller=user, outer=callee.outer)

    def assigners_of(self, name: str, user: Scope) -> list[Scope]:
        """The statements at the top of a file that give the name a value."""
        at_top = [each for each in self._assigners.get(name, []) if each.node.col_offset == 0]
        return _nearest([each for each in at_top if each.node is not user.node], user)

    def owners_of(self, attribute: str) -> list[Scope]:
        """The classes that give an attribute its value, or else any statement that does."""
        classes = [scope for scope in self.classes if attribute in scope.bindings]
        return classes or self._assigners.get(attribute, [])


def _nearest(scopes: list[Scope], user: Scope) -> list[Scope]:
    return [scope for scope in scopes if scope.path == user.path] or scopes
