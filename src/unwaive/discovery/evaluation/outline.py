"""Parses a file without most of its text, to save time.

Left out are the bodies that collection never runs, and marks that nobody asks about.
"""

import ast
import re
import warnings
from collections.abc import Collection
from typing import NamedTuple

from unwaive.discovery.evaluation.values import FunctionNode

OMITTED = "__omitted__"
_MAX_LIBRARY_BODY = 800  # characters
_MAX_NESTED_PARENTHESES = 4  # within the arguments of a mark


def _string_pattern() -> str:
    long = [rf"{q}{q}{q}(?:[^{q}\\]++|\\.|{q}(?!{q}{q}))*+{q}{q}{q}" for q in "\"'"]
    short = [rf"{q}(?:[^{q}\\\n]++|\\.)*+{q}" for q in "\"'"]
    return "|".join(long + short)


_STRING = _string_pattern()
_COMMENT = r"\#[^\n]*+"
_END_OF_LINE = rf"[ ]*+(?:{_COMMENT})?\n"
_REST_OF_LINE = rf"""(?:[^\n"'\#\\]++|{_STRING}|{_COMMENT}|\\.)*+\n"""
_BETWEEN_PARENTHESES = rf"""[^()"'\#]++|{_STRING}|{_COMMENT}"""


def _arguments_pattern() -> str:
    pattern = rf"(?:\((?:{_BETWEEN_PARENTHESES})*+\))"
    for _ in range(_MAX_NESTED_PARENTHESES):
        pattern = rf"(?:\((?:{_BETWEEN_PARENTHESES}|{pattern})*+\))"
    return pattern


# Strings and comments are matched too, so that a `def` inside one is passed over.
_FUNCTION = re.compile(
    rf"""
    {_STRING} | {_COMMENT} |
    \n(?P<marks>(?:[ ]*+@pytest\.mark\.\w++{_arguments_pattern()}?{_END_OF_LINE})*+)
    (?P<indent>[ ]*+)(?:async[ ])?def[ ](?P<name>\w++)\(
        (?:{_BETWEEN_PARENTHESES}|\([^()"'\#]*+\))*+
    \)[^\n:"'\#]*+:{_END_OF_LINE}
    (?=(?P<body>(?:(?P=indent)[ ]{_REST_OF_LINE}|{_END_OF_LINE})++))
    """,
    re.VERBOSE | re.DOTALL,
)
_CHANGES_STATE = re.compile(r"\bnext\(|\.pop|:=")
_LOOKS_UP_NAMES = re.compile(r"getattr\(|globals\(|vars\(|__dict__")


class _Stub(NamedTuple):
    """A function whose body is left out, with the code that leads up to it."""

    code_before: str
    name: str
    marks: str
    header: str  # from `def` to the end of the line with the colon
    placeholder: str  # with as many lines as the body had


def parse(source: str, *, is_library: bool, wanted: Collection[str] | None = None) -> ast.Module:
    """Parses a file without the bodies of its tests, or of a library's long functions.

    Line numbers are kept. An omitted body is the one name OMITTED. With `wanted`, test functions of
    other names may lose their marks. Raises what `ast.parse` does.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if "\t" in source:  # The pattern knows only indentation by spaces.
            return ast.parse(source)
        try:
            return ast.parse(_shorten(source, is_library, wanted))
        except SyntaxError:
            return ast.parse(source)


def is_omitted(node: FunctionNode) -> bool:
    """Whether `parse` left out the function's body."""
    if isinstance(node, ast.Lambda):
        return False
    match node.body[0]:
        case ast.Expr(value=ast.Name(id=name)):
            return name == OMITTED
    return False


def _shorten(source: str, is_library: bool, wanted: Collection[str] | None) -> str:
    # The pattern needs a line break on each side of a function.
    stubs, code_after = _cut_bodies(f"\n{source}\n", is_library)
    if wanted is not None:
        stubs = _drop_marks(stubs, code_after, wanted)
    pieces = []
    for stub in stubs:
        pieces += [stub.code_before, stub.marks, stub.header, stub.placeholder]
    pieces.append(code_after)
    return "".join(pieces).removeprefix("\n")


def _cut_bodies(source: str, is_library: bool) -> tuple[list[_Stub], str]:
    """Splits the source into the functions that lose their bodies, and the code after the last."""
    stubs = []
    copied_until = 0
    position = 0
    while match := _FUNCTION.search(source, position):
        body = match["body"]
        if not body:  # a string or comment
            position = match.end()
            continue
        name = match["name"]
        omits_body = len(body) > _MAX_LIBRARY_BODY if is_library else name.startswith("test")
        if not omits_body:
            position = match.end() - 1  # The line break may start the next match.
            continue
        line_breaks = "\n" * body.count("\n")
        stub = _Stub(
            code_before=source[copied_until : match.start("marks")],
            name=name,
            marks=match["marks"],
            header=source[match.end("marks") : match.end()],
            placeholder=f"{match['indent']} {OMITTED}{line_breaks}",
        )
        stubs.append(stub)
        copied_until = match.end("body")
        position = copied_until - 1
    return stubs, source[copied_until:]


def _drop_marks(stubs: list[_Stub], code_after: str, wanted: Collection[str]) -> list[_Stub]:
    """Blanks out the marks of the tests that are not wanted.

    Not those of a test that other code may reach, nor those whose arguments may change what later
    ones see.
    """
    other_code = "".join([stub.code_before + stub.placeholder for stub in stubs]) + code_after
    if _LOOKS_UP_NAMES.search(other_code):
        return stubs
    needed = {*wanted, *re.findall(r"\btest\w*", other_code)}
    helper_calls = [f"{name}(" for name in re.findall(r"(?:def|class) (\w+)", other_code)]

    def drop_if_safe(stub: _Stub) -> _Stub:
        marks = stub.marks
        if not marks or stub.name in needed:
            return stub
        if _CHANGES_STATE.search(marks) or any(call in marks for call in helper_calls):
            return stub
        return stub._replace(marks="\n" * marks.count("\n"))

    return [drop_if_safe(stub) for stub in stubs]
