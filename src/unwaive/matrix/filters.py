"""Whether a pytest command line selects a test, judged without running pytest."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from unwaive import ids

# Yes, no, or None where only a real collection could tell.
Answer = bool | None

_FILTERS = ("-k", "-m", "--ignore", "--deselect")
_OPERATORS = ("and", "or", "not")
_WORD = re.compile(r"[^\s()]+")


class Sources(NamedTuple):
    """What is known of the tests' code."""

    text_of: Callable[[str], str | None]  # the file of a test
    has_mark: Callable[[str, str], Answer]  # given a test and a mark


def selects(arguments: Sequence[str], test: str, sources: Sources) -> Answer:
    """Whether the test gets past the filters among the arguments.

    A word of `-k` that is nowhere in the test's file is taken not to apply.
    """

    def may_be_in_source(word: str) -> Answer:
        text = sources.text_of(test)
        if text is None or word.lower() in text.lower():
            return None
        return False

    def has_keyword(word: str) -> Answer:
        if word.lower() in test.lower():
            return True
        if ids.split(test).case is not None:
            # The id is whole, so only a mark could still supply the word.
            return may_be_in_source(f"mark.{word}")
        return may_be_in_source(word)

    answers: list[Answer] = []
    for option, value in _filters_in(arguments):
        if option == "-k":
            answers.append(_evaluate(value, has_keyword))
        elif option == "-m":
            answers.append(_evaluate(value, partial(sources.has_mark, test)))
        else:
            left_out = ids.clean(value)
            if ids.contains(left_out, test):
                return False
            if ids.contains(test, left_out):
                answers.append(None)
    return _all(answers)


def _filters_in(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each filter and its value, whether written `-k x`, `-k=x` or `-kx`."""
    for word, following in pairwise([*arguments, ""]):
        option, equals, value = word.partition("=")
        if option in _FILTERS:
            yield option, value if equals else following
        elif word[:2] in _FILTERS:
            yield word[:2], word[2:]


def _evaluate(expression: str, holds: Callable[[str], Answer]) -> Answer:
    """The value of a -k or -m expression. With its words quoted, Python can parse it."""
    python = _WORD.sub(_quote_operand, expression)
    try:
        tree = ast.parse(python.strip(), mode="eval")
        return _value_of(tree.body, holds)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _quote_operand(match: re.Match[str]) -> str:
    word = match[0]
    return word if word in _OPERATORS else repr(word)


def _value_of(node: ast.expr, holds: Callable[[str], Answer]) -> Answer:
    match node:
        case ast.Constant(str(word)):
            return holds(word)
        case ast.UnaryOp(ast.Not(), operand):
            return _not(_value_of(operand, holds))
        case ast.BoolOp(ast.And(), operands):
            return _all([_value_of(operand, holds) for operand in operands])
        case ast.BoolOp(ast.Or(), operands):
            return _any([_value_of(operand, holds) for operand in operands])
    return None


def _not(answer: Answer) -> Answer:
    return None if answer is None else not answer


def _all(answers: Sequence[Answer]) -> Answer:
    if False in answers:
        return False
    return None if None in answers else True


def _any(answers: Sequence[Answer]) -> Answer:
    if True in answers:
        return True
    return None if None in answers else False
