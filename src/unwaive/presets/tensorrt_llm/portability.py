"""Lines that unwaive reads as they were meant, but TensorRT-LLM's own parser does not."""

import re
from collections.abc import Iterator

from unwaive import ids
from unwaive.lints.catalog import diagnostic_for
from unwaive.lists.document import ListFile
from unwaive.lists.waiver import Marker
from unwaive.util.diagnostics import Diagnostic


def unportable(document: ListFile) -> Iterator[Diagnostic]:
    for waiver in document.waivers:
        line = document.lines[waiver.line - 1]
        reason = waiver.reason or ""
        is_clean = line[waiver.start : waiver.end] == waiver.name and re.match(
            rf"\s* {waiver.marker}", line[waiver.end :]
        )
        if "#" in waiver.test + reason:
            what = "cuts the line at any `#`; leave it out"
        elif ")" in reason or (" XFAIL" in reason and waiver.marker is Marker.SKIP):
            what = "misreads a reason that holds `)` or ` XFAIL`; reword it"
        elif ids.regexp_of(waiver.test):
            what = "knows no regular expressions; write a line for each case"
        elif not is_clean:
            what = "needs a plain path, and the marker in capitals after a space; run `unwaive fmt`"
        else:
            continue
        yield diagnostic_for("not-portable", document, waiver, f"TensorRT-LLM's own parser {what}")
