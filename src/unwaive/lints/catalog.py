"""Every lint's name and default severity. `docs/lints.md` has a paragraph for each."""

from collections.abc import Sequence
from typing import NamedTuple

from unwaive.lists.document import ListFile
from unwaive.lists.waiver import Waiver
from unwaive.util.diagnostics import Diagnostic, Severity

LINTS = {
    "syntax": Severity.ERROR,
    "missing-test": Severity.ERROR,
    "unverified-test": Severity.NOTE,
    "never-matches": Severity.ERROR,
    "annotation-in-name": Severity.ERROR,
    "duplicate": Severity.ERROR,
    "shadowed": Severity.WARNING,
    "unknown-scope": Severity.WARNING,
    "malformed-scope": Severity.WARNING,
    "stage-scope": Severity.WARNING,
    "unclear-condition": Severity.WARNING,
    "foreign-list": Severity.WARNING,
    "idle-mark": Severity.WARNING,
    "no-bug": Severity.WARNING,
    "closed-bug": Severity.WARNING,
    "unknown-bug": Severity.NOTE,
    "too-old": Severity.WARNING,
    "unsorted": Severity.WARNING,
    "not-portable": Severity.WARNING,
    "not-listed": Severity.ERROR,
    "stale-arguments": Severity.ERROR,
    "idle-scope": Severity.WARNING,
    "bad-annotation": Severity.ERROR,
    "duplicate-entry": Severity.WARNING,
    "unknown-condition": Severity.WARNING,
    "unused-block": Severity.WARNING,
    "empty-stage": Severity.WARNING,
    "unreadable": Severity.WARNING,
}


class Fault(NamedTuple):
    """What a lint has to say, before it is tied to a place."""

    code: str
    message: str
    suggestions: tuple[str, ...] = ()


def diagnostic_for(
    code: str,
    document: ListFile,
    entry: Waiver,
    message: str,
    part: str = "",
    *,
    severity: Severity | None = None,
    suggestions: tuple[str, ...] = (),
    fixable: bool = False,
) -> Diagnostic:
    """A diagnostic about an entry. The caret points at `part` of its line, or else at its name."""
    source = entry.mark.source if entry.mark else document.lines[entry.line - 1].rstrip("\r\n")
    start = source.find(part, entry.start)
    length = len(part)
    if not part or start < 0:
        start = entry.start
        length = entry.end - entry.start
    return Diagnostic(
        code=code,
        severity=severity or LINTS[code],
        path=entry.path,
        line=entry.line,
        column=start + 1,
        message=message,
        length=length,
        source=source,
        test=entry.shown_test,
        scope=entry.scope,
        suggestions=suggestions,
        fixable=fixable,
    )


def diagnostic_from(
    fault: Fault, document: ListFile, entry: Waiver, part: str, severity: Severity | None = None
) -> Diagnostic:
    """`diagnostic_for`, for a fault."""
    code, message, suggestions = fault
    return diagnostic_for(
        code, document, entry, message, part, severity=severity, suggestions=suggestions
    )


def offer(suggestions: Sequence[str]) -> str:
    """The question that puts these names forward; empty if there are none."""
    return f"did you mean {' or '.join(suggestions)}?" if suggestions else ""
