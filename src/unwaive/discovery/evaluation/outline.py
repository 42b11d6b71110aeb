"""Parses a file without most of its text: the bodies that collection never runs, and marks that nobody asks about."""

import ast
import re
import warnings
from collections.abc import Collection

OMITTED = "__omitted__"
_LONGEST_LIBRARY_BODY = 800

_LONG_STRING = "|".join(rf"{q}{q}{q}(?:[^{q}\\]++|\\.|{q}(?!{q}{q}))*+{q}{q}{q}" for q in "\"'")
_SHORT_STRING = "|".join(rf"{q}(?:[^{q}\\\n]++|\\.)*+{q}" for q in "\"'")
_STRING = f"{_LONG_STRING}|{_SHORT_STRING}"
_REST_OF_LINE = rf"""(?:[^\n"'\#\\]++|{_STRING}|\#[^\n]*+|\\.)*+\n"""
_ARGUMENTS = rf"""(?:\((?:[^()"'\#]++|{_STRING}|\#[^\n]*+)*+\))"""
for _ in range(4):  # One more level of parentheses each time.
    _ARGUMENTS = rf"""(?:\((?:[^()"'\#]++|{_STRING}|\#[^\n]*+|{_ARGUMENTS})*+\))"""
_CHANGES_STATE = re.compile(r"\bnext\(|\.pop|:=")
# Strings and comments are matched too, so that a `def` inside one is passed over.
_FUNCTION = re.compile(
    rf"""
    {_STRING} | \#[^\n]*+ |
    \n(?P<marks>(?:[ ]*+@pytest\.mark\.\w++{_ARGUMENTS}?[ ]*+(?:\#[^\n]*+)?\n)*+)
    (?P<indent>[ ]*+)(?:async[ ])?def[ ](?P<name>\w++)\(
        (?:[^()"'\#]++|{_STRING}|\#[^\n]*+|\([^()"'\#]*+\))*+
    \)[^\n:"'\#]*+:[ ]*+(?:\#[^\n]*+)?\n
    (?=(?P<body>(?:(?P=indent)[ ]{_REST_OF_LINE}|[ ]*+(?:\#[^\n]*+)?\n)++))
    """,
    re.VERBOSE | re.DOTALL,
)


def parse(source: str, *, is_library: bool, wanted: Collection[str] | None = None) -> ast.Module:
    """Line numbers are kept. An omitted body is the one name OMITTED. Raises what `ast.parse` does.

    With `wanted`, test functions of other names may lose their marks.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(
                source if "\t" in source else _shortened(f"\n{source}\n", is_library, wanted)[1:]
            )
        except SyntaxError:
            return ast.parse(source)


def _shortened(source: str, is_library: bool, wanted: Collection[str] | None) -> str:
    pieces: list[str] = []
    marks: dict[int, str] = {}  # the pieces that are marks, and whose they are
    copied = position = 0
    while found := _FUNCTION.search(source, position):
        position = found.end()
        if not (body := found["body"]):
            continue
        position -= 1
        if len(body) > _LONGEST_LIBRARY_BODY if is_library else found["name"].startswith("test"):
            marks[len(pieces) + 1] = found["name"]
            pieces += [
                source[copied : found.start("marks")],
                found["marks"],
                source[found.end("marks") : found.end()],
            ]
            pieces.append(f"{found['indent']} {OMITTED}" + "\n" * body.count("\n"))
            copied = found.end("body")
            position = copied - 1
    pieces.append(source[copied:])
    if wanted is not None:
        _drop_marks(
            pieces,
            {index: name for index, name in marks.items() if pieces[index] and name not in wanted},
            marks,
        )
    return "".join(pieces)


def _drop_marks(pieces: list[str], unwanted: dict[int, str], marks: Collection[int]) -> None:
    """Not those of a test that other code may reach, nor those whose arguments may change what later ones see."""
    rest = "".join(
        piece for index, piece in enumerate(pieces) if index not in marks and index - 1 not in marks
    )
    if re.search(r"getattr\(|globals\(|vars\(|__dict__", rest):
        return
    mentioned = set(re.findall(r"\btest\w*", rest))
    helpers = [f"{name}(" for name in re.findall(r"(?:def|class) (\w+)", rest)]
    for index, name in unwanted.items():
        text = pieces[index]
        if (
            name not in mentioned
            and not _CHANGES_STATE.search(text)
            and not any(call in text for call in helpers)
        ):
            pieces[index] = "\n" * text.count("\n")


def is_omitted(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> bool:
    first = node.body[0] if isinstance(node.body, list) else None
    return (
        isinstance(first, ast.Expr)
        and isinstance(first.value, ast.Name)
        and first.value.id == OMITTED
    )
