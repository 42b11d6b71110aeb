"""Lints for waivers against the matrix."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from unwaive import ids
from unwaive.discovery.suggest import closest
from unwaive.lints.catalog import Fault, diagnostic_for, diagnostic_from, offer
from unwaive.lists.document import ListFile
from unwaive.lists.waiver import Waiver
from unwaive.matrix.table import Matrix, Placement
from unwaive.util.diagnostics import Diagnostic, Severity
from unwaive.util.words import join_truncated

_MAX_PLATFORMS_SHOWN = 8
_MAX_SUGGESTIONS = 3


def misplaced(
    document: ListFile, waivers: Iterable[Waiver], matrix: Matrix
) -> Iterator[Diagnostic]:
    """Reports the waivers whose tests no list has, or that never run in the waiver's scope."""

    @cache
    def entries_in(path: str) -> list[str]:
        return sorted({placement.entry.test for placement in matrix.placements(path)})

    for waiver in waivers:
        placements = matrix.waived_by(waiver.test)
        if not placements:
            yield _report_unlisted(document, waiver, matrix, entries_in)
        elif waiver.scope and _is_idle(waiver.scope, placements, matrix):
            message = _explain_idle(waiver.scope, placements)
            yield diagnostic_for("idle-scope", document, waiver, message, waiver.scope)


def _is_idle(scope: str, placements: list[Placement], matrix: Matrix) -> bool:
    """Whether it is certain that none of the places that run a test is in the scope."""
    for placement in placements:
        if placement.group.gap:
            return False
        platforms = [
            *map(matrix.platform_of, placement.stages),
            *map(matrix.platforms.resolve, placement.qa_platforms),
        ]
        if any(platform.in_scope(scope) is not False for platform in platforms):
            return False
    return True


def _explain_idle(scope: str, placements: list[Placement]) -> str:
    names = dict.fromkeys(name for placement in placements for name in placement.platforms)
    where = "no stage runs it"
    if names:
        where = f"it runs on {join_truncated(list(names), _MAX_PLATFORMS_SHOWN)}"
    return f"{scope} never runs this test ({where}); correct the scope, or remove the line"


def _report_unlisted(
    document: ListFile, waiver: Waiver, matrix: Matrix, entries_in: Callable[[str], list[str]]
) -> Diagnostic:
    name = matrix.rules.canonical(waiver.test)
    path = next(iter(matrix.selection(name).paths), name)
    nearby = entries_in(path)
    severity = None
    if ids.has_arguments(name):
        code = "stale-arguments"
        problem = "no entry has these arguments, and such a name must equal its entry"
        suggestions = tuple(closest(name, nearby))
    else:
        code = "not-listed"
        problem = "no test list has this test, so the line does nothing"
        suggestions = _with_more_parameters(name, nearby)
        if matrix.rules.may_be_group(name):
            severity = Severity.WARNING  # Unit tests are also run by hand, without any list.
    advice = offer(suggestions) or "remove it, or list the test"
    fault = Fault(code, f"{problem}; {advice}", suggestions)
    return diagnostic_from(fault, document, waiver, waiver.test, severity)


def _with_more_parameters(name: str, sorted_names: list[str]) -> tuple[str, ...]:
    """What the name may have become when its test got another parameter."""
    stem = name.removesuffix("]") + "-"
    first = bisect_left(sorted_names, stem)
    candidates = sorted_names[first : first + _MAX_SUGGESTIONS]
    return tuple(other for other in candidates if other.startswith(stem))
