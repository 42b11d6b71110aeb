"""Triage, as Markdown, as text and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from unwaive.commands.triage.result import Failure, FailureGroup, FailureLabel, Relapse, Triage
from unwaive.matrix.platforms import UNNAMED
from unwaive.render.markdown import bullets, code, table, text
from unwaive.render.terminal import DIM, paint
from unwaive.render.waivers import waiver_json
from unwaive.util.files import display_path
from unwaive.util.words import count

_MAX_FAILURES_SHOWN = 3


def headline(result: Triage) -> str:
    """Such as "3 failures in 2 groups, of 40 cases"."""
    failures = sum(len(group.failures) for group in result.groups)
    groups = f" in {count(len(result.groups), 'group')}" if failures else ""
    return f"{count(failures, 'failure')}{groups}, of {count(result.cases, 'case')}"


def render(result: Triage) -> str:
    """The triage as Markdown."""
    paragraphs = [f"### Triage: {headline(result)}"]
    if result.groups:
        rows = [_group_row(number, group) for number, group in enumerate(result.groups, 1)]
        paragraphs.append(table(("Group", "Label", "Failure", "Tests", "Evidence"), rows))
    if result.added:
        added = [f"{code(waiver.name)} {text(waiver.reason)}" for waiver in result.added]
        paragraphs += ["Waivers added:", bullets(added)]
    if result.notes:
        paragraphs += ["Notes:", bullets([text(note) for note in result.notes])]
    return "\n\n".join(paragraphs) + "\n"


def _group_row(number: int, group: FailureGroup) -> list[str]:
    first, *others = group.failures
    tests = f"{code(first.test)} on {text(first.platform)}"
    if others:
        tests += f", and {len(others):,} more"
    return [str(number), group.label, code(group.message), tests, text(group.evidence)]


def as_text(result: Triage) -> Iterator[str]:
    for number, group in enumerate(result.groups, 1):
        yield from _group_lines(number, group)
    yield headline(result)
    for waiver in result.added:
        yield paint(f"{display_path(waiver.path)}:{waiver.line}: added {waiver.name}")
    for note in result.notes:
        yield paint(f"note: {note}")


def _group_lines(number: int, group: FailureGroup) -> Iterator[str]:
    colour = "red" if group.label is FailureLabel.NEW else "yellow"
    yield f"{number}. {paint(group.label, colour, bold=True)}: {paint(group.message)}"
    for failure in group.failures[:_MAX_FAILURES_SHOWN]:
        where = "" if failure.platform == UNNAMED else f" on {failure.platform}"
        yield f"    {paint(failure.test + where)}: {paint(failure.evidence, DIM)}"
    if hidden := group.failures[_MAX_FAILURES_SHOWN:]:
        yield f"    and {len(hidden):,} more"


def as_json(result: Triage, pull_requests: Sequence[str]) -> dict[str, Any]:
    return {
        "cases": result.cases,
        "groups": [_group_json(number, group) for number, group in enumerate(result.groups, 1)],
        "added": [waiver_json(waiver) for waiver in result.added],
        "notes": result.notes,
        "pull_requests": pull_requests,
    }


def _group_json(number: int, group: FailureGroup) -> dict[str, Any]:
    return {
        "number": number,
        "label": group.label,
        "signature": group.signature,
        "message": group.message,
        "evidence": group.evidence,
        "failures": [_failure_json(failure) for failure in group.failures],
    }


def _failure_json(failure: Failure) -> dict[str, Any]:
    return {
        "test": failure.test,
        "platform": failure.platform,
        "status": failure.status,
        "label": failure.label,
        "evidence": failure.evidence,
        **({"relapse": _relapse_json(failure.relapse)} if failure.relapse else {}),
    }


def _relapse_json(relapse: Relapse) -> dict[str, Any]:
    return {"commit": relapse.commit, "day": str(relapse.day), "evidence": relapse.evidence}
