"""Lints that need only the list."""

import re
from collections.abc import Iterator

from unwaive.lints.catalog import diagnostic_for
from unwaive.lists import tidy
from unwaive.lists.document import ListFile
from unwaive.lists.in_force import Waivers
from unwaive.lists.match import Matcher, Rules
from unwaive.lists.waiver import Waiver
from unwaive.matrix.platforms import Platforms
from unwaive.util.diagnostics import Diagnostic, Severity

_ANNOTATION = re.compile(r"[\s,]+((?:TIMEOUT\s*\(\d*\)|ISOLATION)[\s,]*)+$")


def annotation_in(name: str) -> str | None:
    found = ("TIMEOUT" in name or "ISOLATION" in name) and _ANNOTATION.search(name[-200:])
    return found[0] if found else None


def annotations(document: ListFile) -> Iterator[Diagnostic]:
    for waiver in document.waivers:
        if annotation := annotation_in(waiver.test):
            message = f"`{annotation.strip()}` belongs in test lists; here it spoils the name, so delete it"
            suggestion = waiver.test.removesuffix(annotation)
            yield diagnostic_for(
                "annotation-in-name",
                document,
                waiver,
                message,
                annotation.strip(),
                suggestions=(suggestion,),
            )


def redundant_copies(document: ListFile) -> list[Waiver]:
    """Repeats that say nothing that the earlier line does not, with no other line for the test between them."""
    latest: dict[str, Waiver] = {}
    copies = []
    for entry in document.entries:
        other = latest.get(entry.test)
        has_own_comment = document.format.holds_reasons and document.comment_above(entry)
        if (
            other
            and not has_own_comment
            and other._replace(line=entry.line, start=entry.start, end=entry.end) == entry
        ):
            copies.append(entry)
        latest[entry.test] = entry
    return copies


def duplicates(document: ListFile, rules: Rules) -> Iterator[Diagnostic]:
    first: dict[tuple[str, str | None], Waiver] = {}
    copies = set(redundant_copies(document))
    for waiver in document.waivers:
        original = first.setdefault((rules.canonical(waiver.test), waiver.scope), waiver)
        if original is not waiver:
            advice = (
                "delete one"
                if original.reason == waiver.reason
                else "keep one line, with both reasons"
            )
            message = f"line {original.line} already waives this test; {advice}"
            yield diagnostic_for("duplicate", document, waiver, message, fixable=waiver in copies)


def shadowed(document: ListFile, rules: Rules, fleet: Platforms) -> Iterator[Diagnostic]:
    matcher = Matcher(document.entries, rules)
    for waiver in document.waivers:
        for other in matcher.covering(waiver.test):
            is_same = (rules.canonical(other.test), other.scope) == (
                rules.canonical(waiver.test),
                waiver.scope,
            )
            is_wider = other.scope is None or (
                waiver.scope and fleet.resolve(waiver.scope).in_scope(other.scope)
            )
            # A narrower line with another marker is an exception to the wider one, not a repeat of it.
            if not is_same and is_wider and other.marker == waiver.marker:
                message = (
                    f"line {other.line} covers this too, so removing this line would enable nothing"
                )
                yield diagnostic_for("shadowed", document, waiver, message)
                break


def without_bugs(waivers: Waivers) -> Iterator[Diagnostic]:
    document = waivers.list_file
    for waiver in waivers.all:
        severity = (
            Severity.NOTE if not document.format.holds_reasons or waiver.mark else Severity.WARNING
        )
        if not (waiver.bugs or waiver.is_pinned):
            message = "no bug link; put one in the reason, or end the line with `# keep` if it is meant to stay"
            yield diagnostic_for("no-bug", document, waiver, message, severity=severity)


def unsorted(document: ListFile) -> Iterator[Diagnostic]:
    line = tidy.first_out_of_order(document)
    if entry := next((entry for entry in document.entries if entry.line == line), None):
        message = "this project sorts its list, and this is the first line out of order; run `unwaive fmt`"
        yield diagnostic_for("unsorted", document, entry, message, fixable=True)
