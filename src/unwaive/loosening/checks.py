"""The checks and skips in a test's code, and how two versions of them compare."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from unwaive.loosening.usage import Used
from unwaive.loosening.weakening import Weakening

_CHECKING = re.compile(
    r"_?(assert|check|verify|validate|compare)\w*|raises|warns|fail|AssertionError", re.IGNORECASE
)
_SKIPPING = re.compile(r"\w*skip\w*|xfail\w*|flaky|expectedFailure", re.IGNORECASE)
_EXACT = re.compile(r"assert_?(\w*_)?(equals?|is)|(array_)?equal", re.IGNORECASE)
_INEXACT = re.compile(r"approx|close|almost|similar|\bany\b|\bround\b", re.IGNORECASE)
_LOOSER_IF_HIGHER = re.compile(
    r"(\w+_)?([ar]?tol|tolerance|eps|epsilon|rel|abs|delta|margin|sigma)|max_(\w*(diff|err|mismatch)\w*)|\w*(diff|err|error)_threshold",
    re.I,
)
_LOOSER_IF_LOWER = re.compile(
    r"\w*threshold|places|decimal|significant|reference|alpha|(min|expected)_\w*(score|accuracy|similarity|ratio)",
    re.I,
)


class _Check(NamedTuple):
    path: Path
    line: int
    text: str
    shape: str  # the same for checks that differ only in their numbers and variable names
    numbers: tuple[
        tuple[float, int], ...
    ]  # each with the direction that loosens it, or 0 if any change may
    guards: int  # the conditions and handlers around it
    is_exact: bool


def weakenings(old: list[Used], new: list[Used]) -> Iterator[Weakening]:
    before, after = _checks(old), _checks(new)
    for check in list(before):
        if same := next((other for other in after if other[3:] == check[3:]), None):
            before.remove(check)
            after.remove(same)
    for check in before:
        other = next((each for each in after if each.shape == check.shape), None)
        other = other or next((each for each in after if each.path == check.path), None)
        if not other:
            yield Weakening(check.path, check.line, "a check was removed", check.text)
            continue
        after.remove(other)
        if what := _weaker(check, other):
            yield Weakening(other.path, other.line, what, check.text, other.text)
    known = Counter(text for *_, text in _escapes(old))
    for path, line, text in _escapes(new):
        known[text] -= 1
        if known[text] < 0:
            yield Weakening(path, line, "a way round the checks was added", "", text)


def _weaker(old: _Check, new: _Check) -> str:
    if new.guards > old.guards:
        return "a check now holds only under a condition, or its failure is caught"
    if old.shape != new.shape:
        if new.is_exact:
            return ""
        return "an exact check became an inexact one" if old.is_exact else "a check was replaced"
    for (was, direction), (now, _) in zip(old.numbers, new.numbers, strict=True):
        if was != now and (now - was) * direction >= 0:
            what = "a tolerance was loosened" if direction else "an expected value was changed"
            return f"{what} from {was:g} to {now:g}"
    return ""


def _name(node: ast.AST) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _direction(name: str) -> int:
    return 1 if _LOOSER_IF_HIGHER.fullmatch(name) else -1 if _LOOSER_IF_LOWER.fullmatch(name) else 0


def _number(node: ast.AST | None) -> float | None:
    if (
        isinstance(node, ast.UnaryOp)
        and isinstance(node.op, ast.USub)
        and (value := _number(node.operand))
    ):
        return -value
    is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
    return getattr(node, "value", None) if is_number else None


def _constants(nodes: list[ast.stmt]) -> dict[str, float]:
    """Names that are only ever given one number, as a variable or as a parameter's default."""
    values: dict[str, set[float | None]] = {}
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        pairs: list[tuple[str, ast.AST | None]] = []
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            pairs = [
                (_name(target), node.value)
                for target in getattr(node, "targets", None) or [node.target]  # type: ignore[union-attr]
            ]
        elif isinstance(node, ast.arguments):
            named = [
                *zip(node.args[::-1], node.defaults[::-1], strict=False),
                *zip(node.kwonlyargs, node.kw_defaults, strict=True),
            ]
            pairs = [(argument.arg, default) for argument, default in named]
        for name, value in pairs:
            values.setdefault(name, set()).add(_number(value))
    return {
        name: only
        for name, found in values.items()
        if len(found) == 1 and (only := found.pop()) is not None
    }


def _checks(code: list[Used]) -> list[_Check]:
    shared = _constants([used.node for used in code if not isinstance(used.node, ast.FunctionDef)])
    found = []
    for used in code:
        constants = shared | _constants([used.node])
        for node, guards in _guarded(used.node, 0):
            subject = node.test if isinstance(node, ast.Assert | ast.If) else node
            numbers: list[tuple[float, int]] = []
            shape = _shape(subject, constants, numbers, 0)
            text = ast.unparse(subject)
            text = (
                f"assert {text}"
                if isinstance(node, ast.Assert)
                else f"if {text}: ..."
                if subject is not node
                else text
            )
            if isinstance(
                node, ast.If
            ):  # It states when to fail, so its bounds point the other way.
                numbers = [(value, -direction) for value, direction in numbers]
            found.append(
                _Check(
                    used.path, node.lineno, text, shape, tuple(numbers), guards, _is_exact(subject)
                )
            )
    return found


def _is_check(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return bool(_CHECKING.fullmatch(_name(node))) or any(
            _direction(each.arg or "") for each in node.keywords
        )
    if isinstance(node, ast.If) and len(node.body) == 1 and not node.orelse:
        failure = getattr(node.body[0], "exc", None) or getattr(node.body[0], "value", node)
        return _name(failure) in ("fail", "AssertionError")
    return isinstance(node, ast.Assert)


def _guarded(node: ast.AST, guards: int) -> Iterator[tuple[ast.stmt | ast.expr, int]]:
    if _is_check(node) and isinstance(node, ast.stmt | ast.expr):
        yield node, guards
        return
    catches = isinstance(node, ast.Try) and node.handlers
    suppresses = isinstance(node, ast.With) and any(
        _name(item.context_expr) == "suppress" for item in node.items
    )
    for child in ast.iter_child_nodes(node):
        yield from _guarded(child, guards + bool(isinstance(node, ast.If) or catches or suppresses))


def _shape(
    node: ast.AST, constants: dict[str, float], numbers: list[tuple[float, int]], direction: int
) -> str:
    value = (
        constants.get(_name(node)) if isinstance(node, ast.Name | ast.Attribute) else _number(node)
    )
    if value is not None:
        numbers.append((value, direction or _direction(_name(node))))
        return "number"
    if isinstance(node, ast.Constant | ast.Name):
        return repr(node.value) if isinstance(node, ast.Constant) else "name"
    children = [
        (child, 0)
        for child in ast.iter_child_nodes(node)
        if not isinstance(child, ast.expr_context)
    ]
    if isinstance(node, ast.keyword):
        children = [(node.value, _direction(node.arg or ""))]
    elif isinstance(node, ast.Compare):
        rising = [
            isinstance(op, ast.Lt | ast.LtE) - isinstance(op, ast.Gt | ast.GtE) for op in node.ops
        ]
        sides = [(node.left, -rising[0]), *zip(node.comparators, rising, strict=True)]
        children = [*sides, *((op, 0) for op in node.ops)]
    label = f"{type(node).__name__} {_name(node)} {getattr(node, 'arg', '')} {_is_exact(node)}"
    return (
        f"{label}({', '.join(_shape(child, constants, numbers, way) for child, way in children)})"
    )


def _is_exact(node: ast.AST) -> bool:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return all(map(_is_exact, node.values))
    if isinstance(node, ast.Compare) and all(isinstance(op, ast.Eq | ast.Is) for op in node.ops):
        sides = [node.left, *node.comparators]
    elif isinstance(node, ast.Call) and _EXACT.fullmatch(_name(node)):
        sides = node.args[:2]
    else:
        return False
    is_partial = any(
        _name(side) in ("len", "type", "bool", "shape")
        or isinstance(getattr(side, "slice", None), ast.Slice)
        for side in sides
    )
    is_trivial = len(set(map(ast.dump, sides))) < 2 or all(
        isinstance(side, ast.Constant) for side in sides
    )
    return not (is_partial or is_trivial or _INEXACT.search(ast.unparse(node)))


def _escapes(code: list[Used]) -> Iterator[tuple[Path, int, str]]:
    """Skips, expected failures, retries, and returns from the test itself."""
    for used in code:
        for node in ast.walk(used.node):
            marks = getattr(node, "decorator_list", []) + (
                [node.value] if isinstance(node, ast.Assign | ast.keyword) else []
            )
            bare = [
                each
                for mark in marks
                for each in getattr(mark, "elts", [mark])
                if isinstance(each, ast.Attribute | ast.Name)
            ]
            for each in [node] if isinstance(node, ast.Call) else bare:
                if _SKIPPING.fullmatch(_name(each)):
                    yield used.path, each.lineno, ast.unparse(each)
            if (
                used.is_test
                and isinstance(node, ast.Return | ast.Continue)
                and not getattr(node, "value", None)
            ):
                yield used.path, node.lineno, ast.unparse(node)
