"""Compares two versions of a test's code: its checks, and the ways round them."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from unwaive.loosening.checks import Check, checks_in
from unwaive.loosening.guards import WAY_ROUND, jumps_in
from unwaive.loosening.strictness import has_bound, how_weaker
from unwaive.loosening.syntax import name_of
from unwaive.loosening.terms import Term
from unwaive.loosening.usage import Used
from unwaive.loosening.weakening import Quote, Weakening

_SKIPPING = re.compile(r"\w*skip\w*|xfail\w*|flaky|expectedFailure", re.IGNORECASE)


class _Likeness(NamedTuple):
    """How likely one check is to have become another. The weightiest sign comes first."""

    has_same_text: bool
    is_kept: bool  # it is about the same things, and asks no less
    is_related: bool
    asks_no_less: bool
    has_bound: bool
    shared_subjects: int


def find_weakenings(old: list[Used], new: list[Used]) -> Iterator[Weakening]:
    """Each way in which the new code asks for less than the old."""
    yield from _weakened_checks(checks_in(old), checks_in(new))
    yield from _added_escapes(old, new)


def _weakened_checks(old: list[Check], new: list[Check]) -> Iterator[Weakening]:
    changed, candidates = _without_untouched(old, new)
    successors = _find_successors(changed, candidates)
    for index, check in enumerate(changed):
        if index not in successors:
            yield _removal(check, new)
        elif weakening := _weakening(check, successors[index]):
            yield weakening


def _without_untouched(old: list[Check], new: list[Check]) -> tuple[list[Check], list[Check]]:
    """Most checks are as they were, and need not be tried against all the others."""
    by_wording = defaultdict(list)
    for check in new:
        by_wording[check.text, frozenset(check.subjects)].append(check)
    changed = []
    for check in old:
        namesakes = by_wording[check.text, frozenset(check.subjects)]
        twins = (index for index, other in enumerate(namesakes) if not _weakening(check, other))
        if (twin := next(twins, None)) is not None:
            del namesakes[twin]
        else:
            changed.append(check)
    return changed, [check for namesakes in by_wording.values() for check in namesakes]


def _find_successors(old: list[Check], new: list[Check]) -> dict[int, Check]:
    """What each old check most likely became, by its index. The surest pairs are made first."""
    likeness = {}
    for (old_index, was), (new_index, now) in product(enumerate(old), enumerate(new)):
        signs = _likeness(was, now)
        if was.scope.path == now.scope.path or any(signs):
            likeness[old_index, new_index] = signs
    successors: dict[int, Check] = {}
    taken = set()
    for old_index, new_index in sorted(likeness, key=likeness.__getitem__, reverse=True):
        if old_index not in successors and new_index not in taken:
            successors[old_index] = new[new_index]
            taken.add(new_index)
    return successors


def _likeness(old: Check, new: Check) -> _Likeness:
    shared = old.subjects & new.subjects
    asks_no_less = not _weakening(old, new)
    return _Likeness(
        has_same_text=old.text == new.text and bool(shared),
        is_kept=bool(shared) and asks_no_less,
        is_related=bool(shared),
        asks_no_less=asks_no_less,
        has_bound=has_bound(new.term),
        shared_subjects=len(shared),
    )


def _removal(check: Check, remaining: list[Check]) -> Weakening:
    """Quotes the call that is gone, if the check itself stays for other callers."""
    scope = check.scope
    quote = _quote(check, check.term)
    if scope.call and scope.caller and any(other.text == check.text for other in remaining):
        quote = Quote(scope.caller.path, scope.call.lineno, ast.unparse(scope.call))
    return Weakening(quote.path, quote.line, "a check was removed", old=quote.text)


def _weakening(old: Check, new: Check) -> Weakening | None:
    if len(new.guards) > len(old.guards):
        known = {guard.quote.text for guard in old.guards}
        guard = min(new.guards, key=lambda guard: guard.quote.text in known)
        return Weakening(guard.quote.path, guard.quote.line, guard.what, new=guard.quote.text)
    difference = how_weaker(old.term, new.term)
    if not difference:
        return None
    was = _quote(old, difference.old)
    now = _quote(new, difference.new)
    if was.text == now.text:
        was, now = old.quote, new.quote
    return Weakening(now.path, now.line, difference.what, was.text, now.text)


def _quote(check: Check, term: Term) -> Quote:
    """The line on which a term of the check is written."""
    return check.quote if term.site.is_in_check else term.site.quote


def _added_escapes(old: list[Used], new: list[Used]) -> Iterator[Weakening]:
    unpaired = Counter(escape.text for escape in _escapes_in(old))
    for escape in _escapes_in(new):
        if unpaired[escape.text]:
            unpaired[escape.text] -= 1
        else:
            yield Weakening(escape.path, escape.line, WAY_ROUND, new=escape.text)


def _escapes_in(code: list[Used]) -> Iterator[Quote]:
    """Each skip, expected failure and retry, and each early return from a test itself."""
    for used in code:
        for node in ast.walk(used.node):
            for candidate in _calls_and_marks(node):
                if _SKIPPING.fullmatch(name_of(candidate)):
                    yield Quote(used.path, candidate.lineno, ast.unparse(candidate))
        # Even a test without checks asks that its code runs to the end.
        for jump in jumps_in(used.node) if used.is_test else ():
            if not isinstance(jump.statement, ast.Break):
                yield Quote(used.path, jump.statement.lineno, ast.unparse(jump.statement))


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
