"""Every lint's name and default severity. `docs/lints.md` has a paragraph for each."""

from typing import Any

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


def diagnostic_for(
    code: str, document: ListFile, entry: Waiver, message: str, part: str = "", **details: Any
) -> Diagnostic:
    """About an entry. The caret points at `part` of its line, or else at its name."""
    source = entry.mark.source if entry.mark else document.lines[entry.line - 1].rstrip("\r\n")
    found = source.find(part, entry.start) if part else -1
    start, length = (found, len(part)) if found >= 0 else (entry.start, entry.end - entry.start)
    severity = details.pop("severity", LINTS[code])
    place = (entry.mark.path if entry.mark else document.path, entry.line, start + 1)
    return Diagnostic(
        code, severity, *place, message, length, source, entry.test, entry.scope, **details
    )
