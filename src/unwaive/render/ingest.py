"""What was read and stored, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from unwaive.commands.ingest.result import IngestResult
from unwaive.matrix.platforms import UNNAMED
from unwaive.render.terminal import paint
from unwaive.util.words import count, join_truncated

_ENDINGS = ("passed", "failed", "errored", "skipped")
_MAX_EXAMPLES = 3


def as_json(result: IngestResult) -> dict[str, Any]:
    counts = result.counts
    return {
        "cases": counts.total(),
        "passed": counts["passed"],
        "failed": counts["failed"],
        "errored": counts["errored"],
        "skipped": counts["skipped"],
        "reports": result.reports,
        "repeated": result.repeated,
        "stored": result.stored,
        "unmapped": result.unmapped,
        "unmapped_names": result.unmapped_names,
        "notes": result.notes,
        "platforms": sorted(result.platforms),
        "coverage": [
            {"commit": each.commit, "platform": each.platform, "tests": each.tests}
            for each in result.coverage
        ],
    }


def as_text(result: IngestResult) -> Iterator[str]:
    for record in result.coverage:
        where = "" if record.platform == UNNAMED else f" on {record.platform}"
        news = "stored" if record.is_new else "had been stored before"
        subject = f"coverage of {count(record.tests, 'test')} at {record.commit[:7]}{where}"
        yield paint(f"{subject} {news}")
    if result.reports or not result.coverage:
        yield from _report_lines(result)


def _report_lines(result: IngestResult) -> Iterator[str]:
    cases = count(result.counts.total(), "case")
    tally = ", ".join(f"{result.counts[ending]:,} {ending}" for ending in _ENDINGS)
    yield f"{cases} in {count(result.reports, 'report')}: {tally}"

    stored = f"{count(result.stored, 'result')} stored"
    if result.platforms:
        stored += f" for {join_truncated(sorted(result.platforms))}"
    if result.repeated:
        stored += f"; {count(result.repeated, 'report')} had been read before"
    yield paint(stored)


def unmapped_warning(result: IngestResult) -> str:
    cases = count(result.unmapped, "case")
    examples = join_truncated(result.unmapped_names[:_MAX_EXAMPLES])
    advice = f"did you mean {result.near_match}?" if result.near_match else "check `test_root`"
    return f"no known test fits {cases}, such as {examples}; {advice}"
