"""Lines that unwaive reads as they were meant, but TensorRT-LLM's own parser does not."""

import re
from collections.abc import Iterator

from unwaive import ids
from unwaive.lints.catalog import diagnostic_for
from unwaive.lists.document import ListFile
from unwaive.lists.waiver import Marker, Waiver
from unwaive.util.diagnostics import Diagnostic


def lint_portability(document: ListFile) -> Iterator[Diagnostic]:
    for waiver in document.waivers:
        if limit := _limit_met_by(waiver, document.lines[waiver.line - 1]):
            message = f"TensorRT-LLM's own parser {limit}"
            yield diagnostic_for("not-portable", document, waiver, message)


def _limit_met_by(waiver: Waiver, line: str) -> str | None:
    """What that parser would get wrong about this line, and what to do about it."""
    reason = waiver.reason or ""
    if "#" in waiver.test or "#" in reason:
        return "cuts the line at any `#`; leave it out"
    if ")" in reason or (" XFAIL" in reason and waiver.marker is Marker.SKIP):
        return "misreads a reason that holds `)` or ` XFAIL`; reword it"
    if ids.regexp_of(waiver.test):
        return "knows no regular expressions; write a line for each case"
    has_plain_name = line[waiver.start : waiver.end] == waiver.name
    has_plain_marker = re.match(rf"\s* {waiver.marker}", line[waiver.end :])
    if not (has_plain_name and has_plain_marker):
        return "needs a plain path, and the marker in capitals after a space; run `unwaive fmt`"
    return None
