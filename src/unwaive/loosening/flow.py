"""Reads an expression as a term, following each name to the value that flows into it."""

import ast
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from unwaive.loosening import bindings, terms
from unwaive.loosening.bindings import RETURNED, Binding, How
from unwaive.loosening.containers import any_item_of, each_of, item_of, step_into
from unwaive.loosening.scopes import Namespace, Scope, is_understood
from unwaive.loosening.syntax import Function, is_before, is_own_member, name_of, number_of
from unwaive.loosening.terms import Among, Literal, Result, Site, Term, operation
from unwaive.loosening.updates import changed, one_of, only_if
from unwaive.loosening.vocabulary import (
    CONVERSIONS,
    EQUATING,
    EXPECTED,
    MESSAGE_KEYWORDS,
    SUMMARY_ATTRIBUTES,
    looser_by_name,
)

# A name may be used twice by each of many assignments, so the work must have an end.
_MAX_NAMES_FOLLOWED = 200
_MAX_DEPTH = 12
_LIBRARIES = ("np", "numpy", "torch", "math", "pytest", "testing", "statistics", "copy", "self")
_COLLECTIONS = {"dict": "Dict", "zip": "zip", "param": "param"}


@dataclass(frozen=True)
class Place:
    """Where an expression is read, and what for."""

    scope: Scope
    line_of_code: ast.AST
    depth: int = 0  # how many names lie between it and the check
    is_verdict: bool = True  # its truth is what the check asks
    is_input: bool = False
    loop_values: Mapping[str, Term] = field(default_factory=dict)  # of comprehensions

    @property
    def for_value(self) -> "Place":
        return replace(self, is_verdict=False)

    def site_of(self, node: ast.expr) -> Site:
        return Site(self.scope.path, self.line_of_code, node, is_in_check=self.depth == 0)

    def moved(self, scope: Scope, line_of_code: ast.AST) -> "Place":
        return Place(scope, line_of_code, self.depth + 1, self.is_verdict, self.is_input)


class Flow:
    """Reads one check. It stops at calls to the code under test, whose arguments are set-up."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._names_followed = 0

    def read(self, node: ast.expr, place: Place) -> Term:
        site = place.site_of(node)
        if (number := number_of(node)) is not None:
            return Literal(site=site, value=number, is_input=place.is_input)
        match node:
            case ast.Constant(value):
                return Literal(site=site, value=value, is_input=place.is_input)
            case ast.Name() | ast.Attribute():
                return self._named(node, place)
            case ast.Call():
                return self._call(node, place)
            case ast.Subscript():
                return self._subscript(node, place.for_value)
            case ast.Await(inner) | ast.NamedExpr(value=inner) | ast.Starred(inner):
                return self.read(inner, place)
            case ast.IfExp(test, body, orelse):
                condition = self.read(test, place)
                return terms.conditional(condition, *self._all([body, orelse], place))
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp():
                return self._comprehension(node, place)
        return self._operation(node, place)

    def _all(self, nodes: Sequence[ast.expr], place: Place) -> list[Term]:
        return [self.read(node, place) for node in nodes]

    def _operation(self, node: ast.expr, place: Place) -> Term:
        site = place.site_of(node)
        match node:
            case ast.Compare(left, operators, others):
                sides = self._all([left, *others], place.for_value)
                links = [
                    terms.comparison(type(operator).__name__, site, *sides[index : index + 2])
                    for index, operator in enumerate(operators)
                ]
                return links[0] if len(links) == 1 else operation("And", site, *links)
            case ast.BoolOp(operator, values):
                return operation(type(operator).__name__, site, *self._all(values, place))
            case ast.UnaryOp(ast.Not(), operand):
                return replace(terms.negation(self.read(operand, place)), site=site)
            case ast.UnaryOp(operator, operand):
                return operation(type(operator).__name__, site, self.read(operand, place.for_value))
            case ast.BinOp(left, operator, right):
                operands = self._all([left, right], place.for_value)
                return operation(type(operator).__name__, site, *operands)
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return operation("List", site, *self._all(items, place.for_value))
            case ast.Dict(keys, values):
                entries = [
                    replace(self.read(value, place.for_value), keyword=_spelling_of(key))
                    for key, value in zip(keys, values, strict=True)
                ]
                return operation("Dict", site, *entries)
        return _result(node, place)

    def _subscript(self, node: ast.Subscript, place: Place) -> Term:
        site = place.site_of(node)
        container = self.read(node.value, place)
        if any(isinstance(each, ast.Slice) for each in ast.walk(node.slice)):
            bounds = [
                each for each in ast.iter_child_nodes(node.slice) if isinstance(each, ast.expr)
            ]
            return operation("Slice", site, container, *self._all(bounds, place))
        key = self.read(node.slice, place)
        if isinstance(key, Literal):
            return item_of(container, key.value, site)
        return any_item_of(container, site)

    def _comprehension(
        self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp, at: Place
    ) -> Term:
        """Its element, which stands for them all."""
        conditions: list[Term] = []
        for loop in node.generators:
            values = dict(at.loop_values)
            for name, binding in bindings.unpack(loop.target, Binding(How.LOOPED, loop.iter, node)):
                values[name] = self._value_of(binding, at)
            at = replace(at, loop_values=values)
            conditions += self._all(loop.ifs, at)
        return only_if(conditions, self.read(node.elt, at))

    def _call(self, call: ast.Call, place: Place) -> Term:
        name = name_of(call)
        site = place.site_of(call)
        if returned := self._given_by_helper(call, place):
            return returned
        has_tolerance = any(looser_by_name(keyword.arg or "") for keyword in call.keywords)
        if is_understood(name) or name in _COLLECTIONS or (has_tolerance and site.is_in_check):
            keeps_verdict = name in ("all", "any", "bool")
            arguments = self._arguments(call, place if keeps_verdict else place.for_value)
            return _known_call(name, site, arguments)
        if not (place.is_verdict or site.is_in_check):
            return _result(call, place)
        arguments = self._arguments(call, place.for_value, are_inputs=True)
        if place.is_verdict:
            return operation(name, site, *arguments)
        return replace(_result(call, place), parts=tuple(arguments))

    def _given_by_helper(self, call: ast.Call, place: Place) -> Term | None:
        """What a function of the tests returns. None if it is set-up, or may be under test."""
        helper = self._namespace.sure_callee_of(call, place.scope)
        returned = self._returned_by(helper, place) if helper else None
        if not (helper and returned):
            return None
        if any(map(terms.results_in, self._arguments(call, place.for_value))):
            return returned
        # The code under test may lie beside its tests, but hardly in their file.
        only_produces = all(isinstance(each, Result) for each in terms.options_of(returned))
        return returned if helper.path == place.scope.path and not only_produces else None

    def _arguments(self, call: ast.Call, place: Place, *, are_inputs: bool = False) -> list[Term]:
        """The object of a method comes first."""
        nodes = [("", node) for node in call.args]
        if isinstance(call.func, ast.Attribute) and name_of(call.func.value) not in _LIBRARIES:
            nodes.insert(0, ("", call.func.value))
        nodes += [(each.arg or "", each.value) for each in call.keywords]
        arguments = []
        for keyword, node in nodes:
            if keyword in MESSAGE_KEYWORDS:
                continue
            is_input = are_inputs and isinstance(node, ast.Name | ast.Attribute)
            argument = self.read(node, replace(place, is_input=place.is_input or is_input))
            arguments.append(replace(argument, keyword=keyword))
        return arguments

    def _named(self, node: ast.Name | ast.Attribute, place: Place) -> Term:
        name = name_of(node)
        if EXPECTED.fullmatch(name):
            place = replace(place, is_input=False)
        elif name in place.scope.inputs:
            place = replace(place, is_input=True)
        if value := self._look_up(node, place):
            return replace(value, variable=name, keyword="")
        if isinstance(node, ast.Name):
            return replace(_result(node, place), variable=name)
        owner = self.read(node.value, place.for_value)
        if name in SUMMARY_ATTRIBUTES:
            return operation(name, place.site_of(node), owner)
        return step_into(owner, f".{name}", place.site_of(node))

    def _look_up(self, node: ast.Name | ast.Attribute, place: Place) -> Term | None:
        self._names_followed += 1
        if self._names_followed > _MAX_NAMES_FOLLOWED or place.depth > _MAX_DEPTH:
            return None
        name = ast.unparse(node)
        if name in place.loop_values:
            return place.loop_values[name]
        earlier = [
            each for each in place.scope.bindings.get(name, []) if is_before(each.value, node)
        ]
        starts = [index for index, each in enumerate(earlier) if _hides_earlier(each, node)]
        if starts:
            return self._after(earlier[starts[-1] :], None, place, place.scope, use=node)
        return self._after(earlier, self._from_outside(node, place), place, place.scope, use=node)

    def _from_outside(self, node: ast.Name | ast.Attribute, place: Place) -> Term | None:
        """The value that a name has when its scope starts."""
        name = name_of(node)
        scope = place.scope
        if isinstance(node, ast.Attribute):
            is_constant = is_own_member(node) or name.isupper()
            owners = self._namespace.owners_of(name) if is_constant else []
        elif isinstance(scope.node, Function) and name in bindings.defaults_of(scope.node):
            return self._parameter(name, scope.node, place)
        elif scope.outer and name in scope.outer.bindings:
            owners = [scope.outer]
        else:
            owners = self._namespace.assigners_of(name, scope)
        values = [self._after(owner.bindings[name], None, place, owner) for owner in owners]
        return one_of([value for value in values if value])

    def _parameter(self, name: str, function: Function, place: Place) -> Term | None:
        """What a call passes, a mark or the default says, or a fixture gives."""
        scope = place.scope
        if scope.call and scope.caller:
            passed = bindings.arguments_for(function, scope.call)
            if name in passed:
                return self.read(passed[name], place.moved(scope.caller, scope.call))
        for owner in (scope, *self._namespace.classes):
            if cases := bindings.parametrized(owner.node, name):
                return self._value_of(cases, place.moved(owner, cases.line_of_code), Among.CASES)
        if default := bindings.defaults_of(function)[name]:
            return self.read(default, place.moved(scope, ast.keyword(name, default)))
        fixtures = self._namespace.functions_called(name, scope)
        is_fixture = len(fixtures) == 1 and fixtures[0].node is not function and not scope.call
        return self._returned_by(fixtures[0], place) if is_fixture else None

    def _returned_by(self, function: Scope, place: Place) -> Term | None:
        if place.depth > _MAX_DEPTH:
            return None
        # The first `return` that applies counts, as the last assignment does.
        returns = function.bindings.get(RETURNED, [])[::-1]
        return self._after(returns, None, place, function)

    def _after(
        self,
        changes: Sequence[Binding],
        value: Term | None,
        place: Place,
        scope: Scope,
        use: ast.expr | None = None,
    ) -> Term | None:
        """What the changes in a scope make of a value."""
        for binding in changes:
            there = place.moved(scope, binding.line_of_code)
            new = self._value_of(binding, there)
            if value is None:
                value = None if binding.how in (How.UPDATED, How.ADDED_TO) else new
            else:
                conditions = list(self._conditions_of(binding, there, use))
                value = changed(value, binding, new, conditions)
        return value

    def _conditions_of(self, binding: Binding, at: Place, use: ast.expr | None) -> Iterator[Term]:
        """What must hold for the binding, and need not for its use."""
        for branch in binding.branches:
            if not (use and branch.holds(use)):
                test = branch.statement.test
                condition = self.read(test, replace(at, line_of_code=test, is_verdict=True))
                yield terms.negation(condition) if branch.is_else else condition

    def _value_of(self, binding: Binding, place: Place, among: Among = Among.ITEMS) -> Term:
        is_whole = binding.how is not How.LOOPED and not binding.positions
        value = self.read(binding.value, place if is_whole else place.for_value)
        if binding.how is How.LOOPED:
            value = each_of(value, among)
        for position in binding.positions:
            value = item_of(value, position, place.site_of(binding.value))
        return value


def _spelling_of(key: ast.expr | None) -> str:
    """A dictionary's key. `**other` has none."""
    if isinstance(key, ast.Constant):
        return str(key.value)
    return name_of(key) if key else ""


def _result(node: ast.expr, place: Place) -> Result:
    callee = name_of(node) if isinstance(node, ast.Call) else ""
    identity = _identity_of(node, place)
    site = place.site_of(node)
    return Result(site=site, source=ast.unparse(node), identity=identity, callee=callee)


def _identity_of(node: ast.expr, place: Place) -> Hashable:
    """The same words give the same value, unless their variables may have changed between."""
    names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
    if isinstance(node, ast.Call) and names == [node.func]:
        return ast.unparse(node)
    if isinstance(node, ast.Name) or place.depth == 0:
        return ast.unparse(node), place.scope
    return node, place.scope


def _known_call(name: str, site: Site, arguments: list[Term]) -> Term:
    if name in (*CONVERSIONS, "assertTrue") and arguments:
        return arguments[0]
    if EQUATING.fullmatch(name) and len(arguments) > 1:
        return operation("Eq", site, *arguments[:2])
    if name == "param":
        arguments = [argument for argument in arguments if not argument.keyword]
    return operation(_COLLECTIONS.get(name, name), site, *arguments)


def _hides_earlier(binding: Binding, use: ast.expr) -> bool:
    is_fresh = binding.how in (How.ASSIGNED, How.LOOPED)
    return is_fresh and all(branch.holds(use) for branch in binding.branches)
