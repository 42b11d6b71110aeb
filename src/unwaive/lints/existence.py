"""Lints for names that match no test."""

from collections.abc import Iterator, Mapping

from unwaive import ids
from unwaive.discovery.answer import Answer, Existence
from unwaive.lints.catalog import diagnostic_for
from unwaive.lists.document import ListFile
from unwaive.lists.match import Rules
from unwaive.lists.waiver import Waiver
from unwaive.util.diagnostics import Diagnostic


def explain_answer(answer: Answer, name: str) -> str:
    """Suggestions are shown without the part that they share with the name."""
    start = ids.path_of(name) + "::"
    shown = [suggestion.removeprefix(start) for suggestion in answer.suggestions]
    return answer.reason + (
        f"; did you mean {' or '.join(shown)}?"
        if shown
        else "; correct the name, or remove the line"
    )


def fault_of(answer: Answer, name: str, rules: Rules) -> tuple[str, str] | None:
    """A lint's code and message."""
    if answer.existence == Existence.MISSING:
        return "missing-test", explain_answer(answer, name)
    if answer.existence == Existence.UNKNOWN:
        advice = "`pytest --unwaive-record` settles it"
        return "unverified-test", f"cannot tell whether this test exists: {answer.reason}; {advice}"
    if answer.is_group and not ids.regexp_of(name) and not rules.may_be_group(name):
        advice = "write a line for each case"
        return (
            "never-matches",
            f"here only a whole id matches, with its parameters, and this names a group; {advice}",
        )
    return None


def existence(
    document: ListFile, answers: Mapping[Waiver, Answer], rules: Rules
) -> Iterator[Diagnostic]:
    for waiver, answer in answers.items():
        if fault := fault_of(answer, waiver.test, rules):
            yield diagnostic_for(
                fault[0], document, waiver, fault[1], waiver.test, suggestions=answer.suggestions
            )
