"""Finds the checks in a test's code, in a form in which two versions can be compared."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from unwaive.loosening.syntax import constants_in, name_of, number_of
from unwaive.loosening.usage import Used
from unwaive.loosening.weakening import Looser

_CHECKING = re.compile(
    r"_?(assert|check|verify|validate|compare)\w*|raises|warns|fail|AssertionError", re.IGNORECASE
)
_EXACT = re.compile(r"assert_?(\w*_)?(equals?|is)|(array_)?equal", re.IGNORECASE)
_INEXACT = re.compile(r"approx|close|almost|similar|\bany\b|\bround\b", re.IGNORECASE)
_LOOSER_IF_HIGHER = re.compile(
    r"(\w+_)?([ar]?tol|tolerance|eps|epsilon|rel|abs|delta|margin|sigma)"
    r"|max_(\w*(diff|err|mismatch)\w*)"
    r"|\w*(diff|err|error)_threshold",
    re.IGNORECASE,
)
_LOOSER_IF_LOWER = re.compile(
    r"\w*threshold|places|decimal|significant|reference|alpha"
    r"|(min|expected)_\w*(score|accuracy|similarity|ratio)",
    re.IGNORECASE,
)
_FAILURES = ("fail", "AssertionError")
_SUMMARIES = ("len", "type", "bool", "shape")  # each tells only a part of a value


class Number(NamedTuple):
    """A tolerance, bound or expected value in a check."""

    value: float
    looser: Looser


@dataclass(frozen=True)
class Check:
    """An assertion, or what works as one. Two are equal if they ask the same, wherever they are."""

    path: Path = field(compare=False)
    line: int = field(compare=False)
    text: str = field(compare=False)
    shape: str  # the same for checks that differ only in their numbers and variable names
    numbers: tuple[Number, ...]
    guards: int  # how many conditions and handlers are around it
    is_exact: bool

    @property
    def has_bound(self) -> bool:
        """Whether it has a threshold or a tolerance. `len(x) > 0` has neither."""
        return any(number.value and number.looser for number in self.numbers)


def checks_in(code: list[Used]) -> list[Check]:
    outside_functions = [used.node for used in code if not isinstance(used.node, ast.FunctionDef)]
    shared_constants = constants_in(outside_functions)
    checks = []
    for used in code:
        constants = shared_constants | constants_in([used.node])
        for node, guards in _find_checks(used.node, guards=0):
            checks.append(_read_check(node, used.path, guards, constants))
    return checks


def _find_checks(node: ast.AST, guards: int) -> Iterator[tuple[ast.stmt | ast.expr, int]]:
    """Each check at or below the node, and the number of guards around it."""
    if isinstance(node, ast.stmt | ast.expr) and _is_check(node):
        yield node, guards
        return
    if _is_guard(node):
        guards += 1
    for child in ast.iter_child_nodes(node):
        yield from _find_checks(child, guards)


def _is_check(node: ast.AST) -> bool:
    match node:
        case ast.Assert():
            return True
        case ast.Call(keywords=keywords):
            has_tolerance = any(
                _looser_by_name(keyword.arg or "") is not Looser.UNKNOWN for keyword in keywords
            )
            return has_tolerance or bool(_CHECKING.fullmatch(name_of(node)))
        case ast.If(body=[only], orelse=[]):
            # What it raises, or else what it calls, returns or assigns.
            action = getattr(only, "exc", None) or getattr(only, "value", None)
            return action is not None and name_of(action) in _FAILURES
    return False


def _is_guard(node: ast.AST) -> bool:
    """Whether a check within it may be passed over, or fail unnoticed."""
    if isinstance(node, ast.Try):
        return bool(node.handlers)
    if isinstance(node, ast.With):
        return any(name_of(item.context_expr) == "suppress" for item in node.items)
    return isinstance(node, ast.If)


def _read_check(
    node: ast.stmt | ast.expr, path: Path, guards: int, constants: dict[str, float]
) -> Check:
    subject = node.test if isinstance(node, ast.Assert | ast.If) else node
    reader = _ShapeReader(constants)
    shape = reader.shape_of(subject, Looser.UNKNOWN)
    numbers = reader.numbers
    text = ast.unparse(subject)
    if isinstance(node, ast.Assert):
        text = f"assert {text}"
    elif isinstance(node, ast.If):
        text = f"if {text}: ..."
        # It states when to fail, so its bounds point the other way.
        numbers = [Number(number.value, number.looser.opposite) for number in numbers]
    if reader.named_numbers:
        text += f"  # {', '.join(reader.named_numbers)}"
    return Check(
        path=path,
        line=node.lineno,
        text=text,
        shape=shape,
        numbers=tuple(numbers),
        guards=guards,
        is_exact=_is_exact(subject),
    )


class _ShapeReader:
    """Spells out an expression without its variable names, and sets its numbers aside."""

    def __init__(self, constants: dict[str, float]) -> None:
        self._constants = constants
        self.numbers: list[Number] = []
        self.named_numbers: list[str] = []  # such as `LIMIT = 0.3`

    def shape_of(self, node: ast.AST, looser: Looser) -> str:
        """The node's shape. `looser` is what its place tells about it, should it be a number."""
        name = name_of(node)
        is_named = isinstance(node, ast.Name | ast.Attribute)
        value = self._constants.get(name) if is_named else number_of(node)
        if value is not None:
            if looser is Looser.UNKNOWN:
                looser = _looser_by_name(name)
            self.numbers.append(Number(value, looser))
            if is_named:
                self.named_numbers.append(f"{name} = {value:g}")
            return "number"
        if isinstance(node, ast.Constant):
            return repr(node.value)
        if isinstance(node, ast.Name):
            return "name"
        keyword = getattr(node, "arg", "")
        label = f"{type(node).__name__} {name} {keyword} {_is_exact(node)}"
        children = [self.shape_of(child, way) for child, way in _children_of(node)]
        return f"{label}({', '.join(children)})"


def _children_of(node: ast.AST) -> Iterator[tuple[ast.AST, Looser]]:
    """Each child, and which way its place says that it would loosen the check."""
    if isinstance(node, ast.keyword):
        yield node.value, _looser_by_name(node.arg or "")
    elif isinstance(node, ast.Compare):
        yield node.left, _looser_right_of(node.ops[0]).opposite
        for operator, right in zip(node.ops, node.comparators, strict=True):
            yield right, _looser_right_of(operator)
        for operator in node.ops:
            yield operator, Looser.UNKNOWN
    else:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr_context):
                yield child, Looser.UNKNOWN


def _looser_right_of(operator: ast.cmpop) -> Looser:
    if isinstance(operator, ast.Lt | ast.LtE):
        return Looser.IF_HIGHER
    if isinstance(operator, ast.Gt | ast.GtE):
        return Looser.IF_LOWER
    return Looser.UNKNOWN


def _looser_by_name(name: str) -> Looser:
    if _LOOSER_IF_HIGHER.fullmatch(name):
        return Looser.IF_HIGHER
    if _LOOSER_IF_LOWER.fullmatch(name):
        return Looser.IF_LOWER
    return Looser.UNKNOWN


def _is_exact(node: ast.AST) -> bool:
    """Whether it demands that whole values be equal, with no tolerance."""
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return all(map(_is_exact, node.values))
    sides = _equated_sides(node)
    if _is_trivial(sides) or any(map(_is_partial, sides)):
        return False
    return not _INEXACT.search(ast.unparse(node))


def _equated_sides(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Compare) and all(isinstance(op, ast.Eq | ast.Is) for op in node.ops):
        return [node.left, *node.comparators]
    if isinstance(node, ast.Call) and _EXACT.fullmatch(name_of(node)):
        return node.args[:2]
    return []


def _is_trivial(sides: list[ast.expr]) -> bool:
    """Whether it equates nothing, something with itself, or only constants."""
    distinct = {ast.dump(side) for side in sides}
    return len(distinct) < 2 or all(isinstance(side, ast.Constant) for side in sides)


def _is_partial(side: ast.expr) -> bool:
    is_slice = isinstance(side, ast.Subscript) and isinstance(side.slice, ast.Slice)
    return is_slice or name_of(side) in _SUMMARIES
