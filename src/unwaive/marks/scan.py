"""The skip and xfail marks of one file."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from unwaive.lists.lines import split_lines
from unwaive.lists.waiver import Marker, MarkPlace, SourceMark, SourceSpan, Waiver, links_in
from unwaive.source import definitions

_KINDS = {
    **{f"pytest.mark.{name}": name for name in ("skip", "skipif", "xfail")},
    "unittest.skip": "skip",
    "unittest.skipIf": "skipif",
    "unittest.skipUnless": "skipif",
}
_HINT = re.compile(rb"skip|xfail")


class Names:
    """What the file's names stand for, as far as imports and plain aliases tell."""

    def __init__(self, tree: ast.Module) -> None:
        self._meanings: dict[str, str] = {}
        self.texts: dict[str, str] = {}
        for node in statements(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._meanings |= {
                    alias.asname or alias.name: start + alias.name for alias in node.names
                }
            elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                if isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
                    self.texts[target.id] = node.value.value
                elif meaning := self.of(node.value):
                    self._meanings[target.id] = meaning

    def of(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{owner}.{node.attr}" if (owner := self.of(node.value)) else ""
        return self._meanings.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def called(self, node: ast.AST) -> str:
        return self.of(node.func if isinstance(node, ast.Call) else node)


def statements(scope: Any) -> Iterator[ast.stmt]:
    """Its own, and those under its `if`, `try` and `with`."""
    for part in ("body", "handlers", "orelse", "finalbody"):
        for node in getattr(scope, part, ()):
            yield node
            if not isinstance(node, definitions.Definition):
                yield from statements(node)


def members(node: ast.expr) -> list[ast.expr]:
    return list(node.elts) if isinstance(node, ast.List | ast.Tuple) else [node]


class _Site(NamedTuple):
    node: ast.expr
    place: MarkPlace
    test: str
    enclosing_id: str


def marks_in(data: bytes, path: Path, file: str) -> list[Waiver]:
    tree = definitions.parse(data) if _HINT.search(data) else None
    if not tree:
        return []
    names, lines = Names(tree), split_lines(definitions.decoded(data))
    found = (_waiver(site, names, lines, path, file) for site in _sites(tree, file, file, names))
    return sorted(filter(None, found), key=lambda waiver: (waiver.line, waiver.start))


def _sites(scope: ast.Module | ast.ClassDef, name: str, file: str, names: Names) -> Iterator[_Site]:
    for node in statements(scope):
        if isinstance(node, definitions.Definition):
            inner = f"{name}::{node.name}"
            is_fixture = any(names.called(each).endswith("fixture") for each in node.decorator_list)
            grids = [
                each for each in node.decorator_list if names.called(each).endswith("parametrize")
            ]
            for decorator in node.decorator_list:
                yield from (
                    () if is_fixture else [_Site(decorator, MarkPlace.DECORATOR, inner, inner)]
                )
                is_whole_id = grids == [decorator] and not isinstance(node, ast.ClassDef)
                place, enclosing_id = (
                    (MarkPlace.LOOSE_PARAM, name) if is_fixture else (MarkPlace.PARAM, inner)
                )
                yield from _in_params(
                    decorator, place, inner, enclosing_id, names, is_whole_id=is_whole_id
                )
            if isinstance(node, ast.ClassDef):
                yield from _sites(node, inner, file, names)
            else:
                yield from (
                    site
                    for each in node.body
                    for site in _in_params(each, MarkPlace.LOOSE_PARAM, inner, file, names)
                )
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
            target = getattr(
                node.targets[0] if isinstance(node, ast.Assign) else node.target, "id", ""
            )
            if target == "pytestmark":
                yield from (
                    _Site(each, MarkPlace.PYTESTMARK, name, name) for each in members(node.value)
                )
            else:
                called = (each for each in members(node.value) if isinstance(each, ast.Call))
                yield from (
                    _Site(each, MarkPlace.VARIABLE, f"{name}::{target}", file) for each in called
                )
            yield from _in_params(
                node.value, MarkPlace.LOOSE_PARAM, f"{name}::{target}", file, names
            )
        elif isinstance(node, ast.Expr):
            yield from _in_params(node, MarkPlace.LOOSE_PARAM, f"{name}::params", file, names)


def _in_params(
    node: ast.AST,
    place: MarkPlace,
    name: str,
    enclosing_id: str,
    names: Names,
    *,
    is_whole_id: bool = False,
) -> Iterator[_Site]:
    has_ids = any(keyword.arg == "ids" for keyword in getattr(node, "keywords", ()))
    for call in ast.walk(node):
        if isinstance(call, ast.Call) and names.called(call) == "pytest.param":
            given = {keyword.arg: keyword.value for keyword in call.keywords}
            values = [given["id"]] if "id" in given else call.args
            is_plain = all(isinstance(each, ast.Constant) for each in values) and (
                "id" in given or not has_ids
            )
            case = "-".join(
                str(each.value) if isinstance(each, ast.Constant) else ast.unparse(each)
                for each in values
            )
            test = (
                f"{name}[{case[:200]}]" if is_plain and is_whole_id else f"{name}[*{case[:200]}*]"
            )
            yield from (
                _Site(each, place, test, enclosing_id)
                for each in members(given.get("marks", call.func))
            )


def _waiver(site: _Site, names: Names, lines: list[str], path: Path, file: str) -> Waiver | None:
    node, kind = site.node, _KINDS.get(names.called(site.node))
    if not kind:
        return None
    arguments = list(node.args) if isinstance(node, ast.Call) else []
    given = {keyword.arg or "**": keyword.value for keyword in getattr(node, "keywords", ())}
    is_unittest = names.called(node).startswith("unittest")
    reason_node = given.pop("reason", None) or (
        arguments.pop() if arguments and (kind == "skip" or is_unittest) else None
    )
    conditions = [*arguments, *filter(None, [given.pop("condition", None)])]
    condition = ", ".join(
        ast.unparse(each) for each in conditions if getattr(each, "value", None) is not True
    )
    span = SourceSpan(
        node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0
    )
    after = lines[span[2] - 1].encode()[span[3] :].decode()
    comment = (
        after.partition("#")[2].strip() if after.partition("#")[0].strip(" \t,)]") == "" else ""
    )
    reason = _text(reason_node, names)
    if condition and not links_in(f"{reason} {comment}"):
        return None  # It states a requirement, not a debt.
    source = lines[node.lineno - 1].rstrip("\r\n")
    extras = tuple(f"{key}={ast.unparse(value)}" for key, value in given.items())
    mark = SourceMark(path, file, span, source, site.place, site.enclosing_id, condition, extras)
    start = len(source.encode()[: span[1]].decode())
    end = len(source.encode()[: span[3]].decode()) if span[0] == span[2] else len(source)
    return Waiver(
        node.lineno,
        site.test,
        None,
        Marker.XFAIL if kind == "xfail" else Marker.SKIP,
        reason,
        comment,
        start,
        end,
        mark,
    )


def _text(node: ast.expr | None, names: Names) -> str | None:
    match node:
        case None:
            return None
        case ast.Constant(value):
            words = str(value)
        case ast.Name(name) if name in names.texts:
            words = names.texts[name]
        case ast.JoinedStr(parts):
            pieces = (
                _text(p.value, names) if isinstance(p, ast.FormattedValue) else ast.literal_eval(p)
                for p in parts
            )
            words = "".join(filter(None, pieces))
        case _:
            words = ast.unparse(node)
    return " ".join(words.encode(errors="replace").decode().split()) or None
