"""Lints for names that match no test."""

from collections.abc import Iterator, Mapping

from unwaive.check.catalog import finding
from unwaive.diagnostics import Diagnostic
from unwaive.discovery.answer import Answer, Existence
from unwaive.lists import ids
from unwaive.lists.document import WaiverList
from unwaive.lists.match import Rules
from unwaive.lists.waiver import Waiver


def explained(answer: Answer, name: str) -> str:
    """Suggestions are shown without the part that they share with the name."""
    start = ids.path_of(name) + "::"
    shown = [suggestion.removeprefix(start) for suggestion in answer.suggestions]
    return answer.reason + (
        f"; did you mean {' or '.join(shown)}?" if shown else "; correct the name, or remove the line"
    )


def existence(document: WaiverList, answers: Mapping[Waiver, Answer], rules: Rules) -> Iterator[Diagnostic]:
    for waiver, answer in answers.items():
        if answer.existence == Existence.MISSING:
            message = explained(answer, waiver.test)
            yield finding("missing-test", document, waiver, message, waiver.test, suggestions=answer.suggestions)
        elif answer.existence == Existence.UNKNOWN:
            message = f"cannot tell whether this test exists: {answer.reason}; `pytest --unwaive-record` settles it"
            yield finding("unverified-test", document, waiver, message, waiver.test)
        elif answer.is_group and not ids.regexp_of(waiver.test) and not rules.may_be_group(waiver.test):
            message = (
                "here only a whole id matches, with its parameters, and this names a group; write a line for each case"
            )
            yield finding("never-matches", document, waiver, message, waiver.test)
