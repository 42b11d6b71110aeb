"""Lints for waivers against the matrix."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from unwaive import ids
from unwaive.discovery.suggest import closest
from unwaive.lints.catalog import diagnostic_for
from unwaive.lists.document import ListFile
from unwaive.lists.waiver import Waiver
from unwaive.matrix.table import Matrix, Placement
from unwaive.util.diagnostics import Diagnostic, Severity
from unwaive.util.words import join_truncated


def misplaced(
    document: ListFile, waivers: Iterable[Waiver], matrix: Matrix
) -> Iterator[Diagnostic]:
    @cache
    def entries_in(path: str) -> list[str]:
        return sorted({each.entry.test for each in matrix.placements(path)})

    for waiver in waivers:
        if not (placements := matrix.waived_by(waiver.test)):
            yield _unlisted(document, waiver, matrix, entries_in)
        elif waiver.scope and _is_idle(waiver.scope, placements, matrix):
            platforms = list(dict.fromkeys(name for each in placements for name in each.platforms))
            where = (
                f"it runs on {join_truncated(platforms, 8)}" if platforms else "no stage runs it"
            )
            message = f"{waiver.scope} never runs this test ({where}); correct the scope, or remove the line"
            yield diagnostic_for("idle-scope", document, waiver, message, waiver.scope)


def _is_idle(scope: str, placements: list[Placement], matrix: Matrix) -> bool:
    platforms = [matrix.platform_of(stage) for each in placements for stage in each.stages]
    platforms += [
        matrix.platforms.resolve(name) for each in placements for name in each.qa_platforms
    ]
    return not any(each.group.gap for each in placements) and all(
        p.in_scope(scope) is False for p in platforms
    )


def _unlisted(
    document: ListFile, waiver: Waiver, matrix: Matrix, entries_in: Callable[[str], list[str]]
) -> Diagnostic:
    name = matrix.rules.canonical(waiver.test)
    nearby = entries_in(next(iter(matrix.selection(name).paths), name))
    if ids.has_arguments(name):
        code, message = (
            "stale-arguments",
            "no entry has these arguments, and such a name must equal its entry",
        )
        suggestions = tuple(closest(name, nearby))
    else:
        code, message = "not-listed", "no test list has this test, so the line does nothing"
        stem = name.removesuffix("]") + "-"  # A parameter may have been added.
        first = bisect_left(nearby, stem)
        suggestions = tuple(other for other in nearby[first : first + 3] if other.startswith(stem))
    advice = (
        f"did you mean {' or '.join(suggestions)}?"
        if suggestions
        else "remove it, or list the test"
    )
    # Unit tests are also run by hand, without any list.
    is_mild = code == "not-listed" and matrix.rules.may_be_group(name)
    details = {"severity": Severity.WARNING} if is_mild else {}
    return diagnostic_for(
        code,
        document,
        waiver,
        f"{message}; {advice}",
        waiver.test,
        suggestions=suggestions,
        **details,
    )
