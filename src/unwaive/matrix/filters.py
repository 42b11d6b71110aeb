"""Whether a pytest command line selects a test: yes, no, or None where only a real collection could tell."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence

from unwaive import ids

_WORD = re.compile(r"[^\s()]+")
_WITH_VALUE = ("-k", "-m", "--ignore", "--deselect")


def selects(arguments: Sequence[str], test: str, source: Callable[[], str | None]) -> bool | None:
    """`source` gives the text of the test's file. A word that is nowhere in it is taken not to apply."""

    def keyword(word: str) -> bool | None:
        if word.lower() in test.lower():
            return True
        return _may_be_in(source(), f"mark.{word}" if ids.split(test).case is not None else word)

    answers: list[bool | None] = []
    for option, value in _options(arguments):
        if option == "-k":
            answers.append(_evaluate(value, keyword))
        elif option == "-m":
            answers.append(_evaluate(value, lambda word: _may_be_in(source(), word)))
        elif ids.contains(left_out := ids.clean(value), test):
            return False
        elif ids.contains(test, left_out):
            answers.append(None)
    return _all(answers)


def _options(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    for word, following in zip(arguments, [*arguments[1:], ""], strict=True):
        option, equals, value = word.partition("=")
        if option in _WITH_VALUE:
            yield option, value if equals else following
        elif word[:2] in _WITH_VALUE:
            yield word[:2], word[2:]


def _may_be_in(text: str | None, word: str) -> bool | None:
    return None if text is None or word.lower() in text.lower() else False


def _all(answers: Sequence[bool | None]) -> bool | None:
    return False if False in answers else None if None in answers else True


def _not(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def _evaluate(expression: str, holds: Callable[[str], bool | None]) -> bool | None:
    def value(node: ast.expr) -> bool | None:
        match node:
            case ast.Constant(str(word)):
                return holds(word)
            case ast.UnaryOp(ast.Not(), operand):
                return _not(value(operand))
            case ast.BoolOp(ast.And(), operands):
                return _all([value(operand) for operand in operands])
            case ast.BoolOp(ast.Or(), operands):
                return _not(_all([_not(value(operand)) for operand in operands]))
        return None

    python = _WORD.sub(
        lambda word: word[0] if word[0] in ("and", "or", "not") else repr(word[0]), expression
    )
    try:
        return value(ast.parse(python.strip(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
