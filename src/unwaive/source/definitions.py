"""A Python file as its named parts."""

import ast
import copy
import io
import tokenize
import warnings

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def parse(source: bytes | str) -> ast.Module | None:
    """The syntax tree, or None if there is none. What the compiler warns of is not shown."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(source if isinstance(source, str) else decoded(source))
        except (SyntaxError, LookupError, ValueError, RecursionError, MemoryError):
            return None


def encoding_of(source: bytes) -> str:
    return tokenize.detect_encoding(io.BytesIO(source).readline)[0]


def decoded(source: bytes) -> str:
    """The text, in the encoding that Python would read it in. Line ends stay as they are."""
    return source.decode(encoding_of(source))


def last_name(node: ast.AST) -> str:
    """`c` for both `c` and `a.b.c`; empty for any other expression."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def parts_of(scope: ast.Module | ast.ClassDef, name: str = "") -> dict[str, str]:
    """The code of each function and class by its `::` name; under "", the rest of the file."""
    rest = copy.copy(scope)
    rest.body = [node for node in scope.body if not isinstance(node, Definition)]
    parts = {name: ast.dump(rest)}
    for node in scope.body:
        if not isinstance(node, Definition):
            continue
        inner = f"{name}::{node.name}".lstrip(":")
        if isinstance(node, ast.ClassDef):
            parts |= parts_of(node, inner)
        else:
            parts[inner] = ast.dump(node)
    return parts
