"""Parses a file without the function bodies that collection never runs, which are most of its text."""

import ast
import re
import warnings

OMITTED = "__omitted__"
_LONGEST_LIBRARY_BODY = 800

_LONG_STRING = "|".join(rf"{q}{q}{q}(?:[^{q}\\]++|\\.|{q}(?!{q}{q}))*+{q}{q}{q}" for q in "\"'")
_SHORT_STRING = "|".join(rf"{q}(?:[^{q}\\\n]++|\\.)*+{q}" for q in "\"'")
_STRING = f"{_LONG_STRING}|{_SHORT_STRING}"
_REST_OF_LINE = rf"""(?:[^\n"'\#\\]++|{_STRING}|\#[^\n]*+|\\.)*+\n"""
# Strings and comments are matched too, so that a `def` inside one is passed over.
_FUNCTION = re.compile(
    rf"""
    {_STRING} | \#[^\n]*+ |
    \n(?P<indent>[ ]*+)(?:async[ ])?def[ ](?P<name>\w++)\(
        (?:[^()"'\#]++|{_STRING}|\#[^\n]*+|\([^()"'\#]*+\))*+
    \)[^\n:"'\#]*+:[ ]*+(?:\#[^\n]*+)?\n
    (?=(?P<body>(?:(?P=indent)[ ]{_REST_OF_LINE}|[ ]*+(?:\#[^\n]*+)?\n)++))
    """,
    re.VERBOSE | re.DOTALL,
)


def parse(source: str, *, is_library: bool) -> ast.Module:
    """Line numbers are kept. An omitted body is the one name OMITTED. Raises what `ast.parse` does."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(source if "\t" in source else _without_bodies(f"\n{source}\n", is_library)[1:])
        except SyntaxError:
            return ast.parse(source)


def _without_bodies(source: str, is_library: bool) -> str:
    kept: list[str] = []
    copied = position = 0
    while found := _FUNCTION.search(source, position):
        position = found.end()
        if not (body := found["body"]):
            continue
        position -= 1
        if len(body) > _LONGEST_LIBRARY_BODY if is_library else found["name"].startswith("test"):
            kept += [source[copied : found.end()], f"{found['indent']} {OMITTED}", "\n" * body.count("\n")]
            copied = found.end("body")
            position = copied - 1
    return "".join([*kept, source[copied:]])


def is_omitted(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> bool:
    first = node.body[0] if isinstance(node.body, list) else None
    return isinstance(first, ast.Expr) and isinstance(first.value, ast.Name) and first.value.id == OMITTED
