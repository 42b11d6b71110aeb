"""Triage as Markdown."""

from unwaive.commands.triage.result import FailureGroup, Triage
from unwaive.render.markdown import bullets, code, table, text
from unwaive.util.words import count


def headline(result: Triage) -> str:
    failures = sum(len(group.failures) for group in result.groups)
    groups = f" in {count(len(result.groups), 'group')}" if failures else ""
    return f"{count(failures, 'failure')}{groups}, of {count(result.cases, 'case')}"


def render(result: Triage) -> str:
    parts = [f"### Triage: {headline(result)}"]
    if result.groups:
        rows = [
            (str(n), g.label, code(g.message), _tests(g), text(g.evidence))
            for n, g in enumerate(result.groups, 1)
        ]
        parts.append(table(("Group", "Label", "Failure", "Tests", "Evidence"), rows))
    if result.added:
        parts += [
            "Waivers added:",
            bullets([f"{code(waiver.name)} {text(waiver.reason)}" for waiver in result.added]),
        ]
    if result.notes:
        parts += ["Notes:", bullets(list(map(text, result.notes)))]
    return "\n\n".join(parts) + "\n"


def _tests(group: FailureGroup) -> str:
    first, more = group.failures[0], len(group.failures) - 1
    return f"{code(first.test)} on {text(first.platform)}" + f", and {more:,} more" * bool(more)
