"""Lints for names that match no test."""

from collections.abc import Iterator, Mapping

from unwaive import ids
from unwaive.discovery.answer import Answer, Existence
from unwaive.lints.catalog import Fault, diagnostic_from, offer
from unwaive.lists.document import ListFile
from unwaive.lists.match import Rules
from unwaive.lists.waiver import Waiver
from unwaive.util.diagnostics import Diagnostic


def explain_answer(answer: Answer, name: str) -> str:
    """Why the test is missing, and what to do. Suggestions leave out the name's own file."""
    own_file = ids.path_of(name) + "::"
    shown = [suggestion.removeprefix(own_file) for suggestion in answer.suggestions]
    advice = offer(shown) or "correct the name, or remove the line"
    return f"{answer.reason}; {advice}"


def fault_of(answer: Answer, name: str, rules: Rules) -> Fault | None:
    """What is wrong with a name, given the answer to whether its test exists."""
    if answer.existence == Existence.MISSING:
        return Fault("missing-test", explain_answer(answer, name), answer.suggestions)
    if answer.existence == Existence.UNKNOWN:
        message = (
            f"cannot tell whether this test exists: {answer.reason}; "
            "`pytest --unwaive-record` settles it"
        )
        return Fault("unverified-test", message, answer.suggestions)
    if answer.is_group and not ids.regexp_of(name) and not rules.may_be_group(name):
        message = (
            "here only a whole id matches, with its parameters, and this names a group; "
            "write a line for each case"
        )
        return Fault("never-matches", message, answer.suggestions)
    return None


def existence(
    document: ListFile, answers: Mapping[Waiver, Answer], rules: Rules
) -> Iterator[Diagnostic]:
    """Reports the waivers whose tests are missing, or cannot be shown to exist."""
    for waiver, answer in answers.items():
        if fault := fault_of(answer, waiver.test, rules):
            yield diagnostic_from(fault, document, waiver, waiver.test)
