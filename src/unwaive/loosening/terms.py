"""What a check asks, with the values that flow into it in place of their names."""

import ast
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from unwaive.loosening.weakening import Quote

_MAX_QUOTED = 160
_OPPOSITES = {"Eq": "NotEq", "NotEq": "Eq", "In": "NotIn", "NotIn": "In"}


@dataclass(frozen=True)
class Site:
    """Where a term is written."""

    path: Path
    line_of_code: ast.AST  # such as an assignment, a mark, or the check
    node: ast.expr
    is_in_check: bool

    @property
    def quote(self) -> Quote:
        text = ast.unparse(self.line_of_code)
        if len(text) > _MAX_QUOTED:
            text = ast.unparse(self.node)
        return Quote(self.path, self.node.lineno, text)


@dataclass(frozen=True, kw_only=True)
class Term:
    """An expression, and those that it is made of."""

    site: Site
    parts: tuple["Term", ...] = ()
    variable: str = ""  # the name by which it was reached
    keyword: str = ""  # the name under which it is passed, or its key in a dictionary

    def walk(self) -> Iterator["Term"]:
        yield self
        for part in self.parts:
            yield from part.walk()


@dataclass(frozen=True, kw_only=True)
class Literal(Term):
    """A value that is written out."""

    value: object
    is_input: bool = False  # the code under test is given it, so it is a part of the set-up

    @property
    def number(self) -> float | None:
        if isinstance(self.value, int | float) and not isinstance(self.value, bool):
            return self.value
        return None


@dataclass(frozen=True, kw_only=True)
class Result(Term):
    """What the code under test gives. Its parts are those arguments that the check spells out."""

    source: str
    identity: Hashable  # equal for two results that must be one value
    callee: str = ""
    steps: tuple[str, ...] = ()  # from the source to the value, such as `[0]` and `.text`

    @property
    def spelling(self) -> str:
        return "".join((self.source, *self.steps))


@dataclass(frozen=True, kw_only=True)
class Operation(Term):
    """A comparison, a calculation or a collection. Operators go by their names in `ast`."""

    name: str


class Among(Enum):
    """Why a name has several values."""

    CASES = auto()  # each is for another test
    ITEMS = auto()  # a loop takes them all
    BRANCHES = auto()  # any one may apply


@dataclass(frozen=True, kw_only=True)
class Choice(Term):
    """The values that a name may have."""

    among: Among


def operation(name: str, site: Site, *parts: Term) -> Operation:
    return Operation(name=name, site=site, parts=parts)


def name_of_operation(term: Term) -> str:
    return term.name if isinstance(term, Operation) else ""


def choice(among: Among, options: Sequence[Term]) -> Term:
    """One term for all the options, of which there must be some."""
    flat: list[Term] = []
    for option in options:
        is_alike = isinstance(option, Choice) and option.among is among
        flat += option.parts if is_alike else [option]
    return Choice(among=among, site=flat[-1].site, parts=tuple(flat))


def options_of(term: Term) -> tuple[Term, ...]:
    return term.parts if isinstance(term, Choice) else (term,)


def comparison(operator: str, site: Site, left: Term, right: Term) -> Operation:
    """Spelled in one way, so that `a > b` is `b < a`."""
    if operator in ("Gt", "GtE"):
        return operation(operator.replace("G", "L"), site, right, left)
    return operation({"Is": "Eq", "IsNot": "NotEq"}.get(operator, operator), site, left, right)


def negation(term: Term) -> Term:
    """The opposite, with as few `not`s as may be."""
    match term:
        case Operation(name="Not", parts=[inner]):
            return inner
        case Operation(name="And" | "Or" as name):
            negated = map(negation, term.parts)
            return operation("Or" if name == "And" else "And", term.site, *negated)
        case Operation(name="Lt" | "LtE" as name, parts=[left, right]):
            return operation("LtE" if name == "Lt" else "Lt", term.site, right, left)
        case Operation(name=name) if name in _OPPOSITES:
            return replace(term, name=_OPPOSITES[name])
    return operation("Not", term.site, term)


def conditional(condition: Term, value: Term, otherwise: Term) -> Term:
    """`value if condition else otherwise`. Where it gives a truth, the condition is a part."""
    if _is_truth(value, True):
        is_plain = _is_truth(otherwise, False)
        return condition if is_plain else operation("Or", condition.site, condition, otherwise)
    if _is_truth(value, False):
        return operation("And", condition.site, negation(condition), otherwise)
    if isinstance(otherwise, Literal) and isinstance(otherwise.value, bool):
        return conditional(negation(condition), otherwise, value)
    return choice(Among.BRANCHES, [otherwise, value])


def demands_of(term: Term) -> list[Term]:
    """All that must hold for the term to hold."""
    if name_of_operation(term) != "And":
        return [term]
    demands = [demand for part in term.parts for demand in demands_of(part)]
    return [demand for demand in demands if not _is_truth(demand, True)]


def is_one_value(one: Term, other: Term) -> bool:
    """Whether they must be equal, whatever the code under test does."""
    match one, other:
        case Result(), Result():
            return one.identity == other.identity and one.steps == other.steps
        case Literal(), Literal():
            return one.value == other.value
    if type(one) is not type(other) or name_of_operation(one) != name_of_operation(other):
        return False
    return len(one.parts) == len(other.parts) and all(map(is_one_value, one.parts, other.parts))


def results_in(term: Term) -> list[Result]:
    return [each for each in term.walk() if isinstance(each, Result)]


def subjects_of(term: Term) -> set[str]:
    """What it is about: a rename keeps the sources, and a mended set-up the variables."""
    variables = {each.variable for each in term.walk() if each.variable}
    return variables | {result.source for result in results_in(term)}


def _is_truth(term: Term, truth: bool) -> bool:
    return isinstance(term, Literal) and term.value is truth
