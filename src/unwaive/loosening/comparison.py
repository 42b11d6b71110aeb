"""Compares two versions of a test's code: its checks, and the ways round them."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from unwaive.loosening.checks import Check, checks_in
from unwaive.loosening.syntax import name_of
from unwaive.loosening.usage import Used
from unwaive.loosening.weakening import Looser, Weakening

_WORD = re.compile(r"[^\W\d]\w*")
_SKIPPING = re.compile(r"\w*skip\w*|xfail\w*|flaky|expectedFailure", re.IGNORECASE)


class _Escape(NamedTuple):
    """A skip, an expected failure, a retry, or a return from the test itself."""

    path: Path
    line: int
    text: str


def find_weakenings(old: list[Used], new: list[Used]) -> Iterator[Weakening]:
    """Each way in which the new code asks for less than the old."""
    yield from _weakened_checks(checks_in(old), checks_in(new))
    yield from _added_escapes(old, new)


def _weakened_checks(old: list[Check], new: list[Check]) -> Iterator[Weakening]:
    unpaired = list(new)
    changed = []
    for check in old:
        if check in unpaired:
            unpaired.remove(check)
        else:
            changed.append(check)

    for check in changed:
        successor = _take_successor(check, unpaired)
        if not successor:
            yield Weakening(check.path, check.line, "a check was removed", old=check.text)
        elif what := _how_weaker(check, successor):
            yield Weakening(successor.path, successor.line, what, check.text, successor.text)


def _take_successor(check: Check, unpaired: list[Check]) -> Check | None:
    """Takes out what the check most likely became."""
    words = set(_WORD.findall(check.text)) - {"assert", "self"}

    def likeness(other: Check) -> tuple[bool, ...]:
        is_related = not words.isdisjoint(_WORD.findall(other.text))
        return other.shape == check.shape, other.is_exact and is_related, other.has_bound

    candidates = [
        other
        for other in unpaired
        if other.shape == check.shape or other.path == check.path or other.has_bound
    ]
    successor = max(candidates, key=likeness, default=None)
    if successor:
        unpaired[:] = [other for other in unpaired if other is not successor]
    return successor


def _how_weaker(old: Check, new: Check) -> str | None:
    if new.guards > old.guards:
        return "a check now holds only under a condition, or its failure is caught"
    if old.shape != new.shape:
        if new.is_exact:
            return None
        return "an exact check became an inexact one" if old.is_exact else "a check was replaced"
    for was, now in zip(old.numbers, new.numbers, strict=True):
        if was.looser is Looser.UNKNOWN and was.value != now.value:
            return f"an expected value was changed from {was.value:g} to {now.value:g}"
        if was.looser.is_met(was.value, now.value):
            return f"a tolerance was loosened from {was.value:g} to {now.value:g}"
    return None


def _added_escapes(old: list[Used], new: list[Used]) -> Iterator[Weakening]:
    unpaired = Counter(escape.text for escape in _escapes_in(old))
    for escape in _escapes_in(new):
        if unpaired[escape.text]:
            unpaired[escape.text] -= 1
        else:
            what = "a way round the checks was added"
            yield Weakening(escape.path, escape.line, what, new=escape.text)


def _escapes_in(code: list[Used]) -> Iterator[_Escape]:
    for used in code:
        for node in ast.walk(used.node):
            for candidate in _calls_and_marks(node):
                if _SKIPPING.fullmatch(name_of(candidate)):
                    yield _Escape(used.path, candidate.lineno, ast.unparse(candidate))
            match node:
                case ast.Return(value=None) | ast.Continue() if used.is_test:
                    yield _Escape(used.path, node.lineno, ast.unparse(node))


def _calls_and_marks(node: ast.AST) -> Iterator[ast.expr]:
    """The node if it is a call, or else what it may use as a mark without calling it."""
    if isinstance(node, ast.Call):
        yield node
        return
    if isinstance(node, ast.Assign | ast.keyword):  # as in `pytestmark = ...` and `marks=...`
        values = [node.value]
    else:
        values = getattr(node, "decorator_list", [])
    for value in values:
        is_collection = isinstance(value, ast.List | ast.Tuple | ast.Set)
        marks = ast.iter_child_nodes(value) if is_collection else [value]
        yield from (mark for mark in marks if isinstance(mark, ast.Attribute | ast.Name))
