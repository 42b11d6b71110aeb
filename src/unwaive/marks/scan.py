"""The skip and xfail marks of one file."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from unwaive.lists.lines import split_lines
from unwaive.lists.waiver import Marker, MarkPlace, SourceMark, SourceSpan, Waiver, links_in
from unwaive.marks.names import Names, statements
from unwaive.source import definitions

_HINT = re.compile(rb"skip|xfail")  # A file without these words is not even parsed.
_MAX_CASE_CHARACTERS = 200


class _Kind(NamedTuple):
    """What one of the marks does, and how it is called."""

    marker: Marker
    ends_with_reason: bool  # whether its last positional argument is the reason


_KINDS = {
    "pytest.mark.skip": _Kind(Marker.SKIP, ends_with_reason=True),
    "pytest.mark.skipif": _Kind(Marker.SKIP, ends_with_reason=False),
    "pytest.mark.xfail": _Kind(Marker.XFAIL, ends_with_reason=False),
    "unittest.skip": _Kind(Marker.SKIP, ends_with_reason=True),
    "unittest.skipIf": _Kind(Marker.SKIP, ends_with_reason=True),
    "unittest.skipUnless": _Kind(Marker.SKIP, ends_with_reason=True),
}


class _Target(NamedTuple):
    """The tests that a mark in some place would apply to."""

    place: MarkPlace
    test: str
    enclosing_id: str


class _Site(NamedTuple):
    """An expression that stands where a mark may stand."""

    node: ast.expr
    target: _Target


class _Arguments(NamedTuple):
    """What a mark was given."""

    reason: str | None
    condition: str
    extras: tuple[str, ...]


def marks_in(data: bytes, path: Path, file: str) -> list[Waiver]:
    """The marks that are waivers, in the file's order. `file` is the path as ids spell it."""
    tree = definitions.parse(data) if _HINT.search(data) else None
    if not tree:
        return []
    names = Names(tree)
    lines = split_lines(definitions.decoded(data))
    waivers = []
    for site in _SiteFinder(file, names).in_scope(tree, file):
        if waiver := _waiver_at(site, names, lines, path, file):
            waivers.append(waiver)
    return sorted(waivers, key=lambda waiver: (waiver.line, waiver.start))


class _SiteFinder:
    """Walks one file for every place that may hold a mark."""

    def __init__(self, file: str, names: Names) -> None:
        self._file = file
        self._names = names

    def in_scope(self, scope: ast.Module | ast.ClassDef, scope_id: str) -> Iterator[_Site]:
        for node in statements(scope):
            if isinstance(node, definitions.Definition):
                yield from self._in_decorators(node, scope_id)
                yield from self._in_body(node, f"{scope_id}::{node.name}")
            elif isinstance(node, ast.Assign):
                yield from self._in_assignment(node.targets[0], node.value, scope_id)
            elif isinstance(node, ast.AnnAssign | ast.AugAssign) and node.value:
                yield from self._in_assignment(node.target, node.value, scope_id)
            elif isinstance(node, ast.Expr):
                yield from self._in_loose_params(node, f"{scope_id}::params")

    def _in_decorators(self, node: definitions.Definition, scope_id: str) -> Iterator[_Site]:
        own_id = f"{scope_id}::{node.name}"
        is_fixture = bool(self._decorators_named(node, "fixture"))
        target = _Target(MarkPlace.PARAM, own_id, own_id)
        if is_fixture:  # A mark on it does nothing, but one on its params reaches every user.
            target = _Target(MarkPlace.LOOSE_PARAM, own_id, scope_id)
        grids = self._decorators_named(node, "parametrize")
        for decorator in node.decorator_list:
            if not is_fixture:
                yield _Site(decorator, _Target(MarkPlace.DECORATOR, own_id, own_id))
            is_whole_id = grids == [decorator] and not isinstance(node, ast.ClassDef)
            yield from self._in_params(decorator, target, is_whole_id=is_whole_id)

    def _decorators_named(self, node: definitions.Definition, ending: str) -> list[ast.expr]:
        return [
            decorator
            for decorator in node.decorator_list
            if self._names.called(decorator).endswith(ending)
        ]

    def _in_body(self, node: definitions.Definition, own_id: str) -> Iterator[_Site]:
        if isinstance(node, ast.ClassDef):
            yield from self.in_scope(node, own_id)
            return
        for statement in node.body:
            yield from self._in_loose_params(statement, own_id)

    def _in_assignment(self, left: ast.expr, value: ast.expr, scope_id: str) -> Iterator[_Site]:
        # Not `last_name`: to assign to `other.pytestmark` marks nothing in this scope.
        variable = left.id if isinstance(left, ast.Name) else ""
        stand_in = f"{scope_id}::{variable}"
        for member in _members(value):
            if variable == "pytestmark":
                yield _Site(member, _Target(MarkPlace.PYTESTMARK, scope_id, scope_id))
            elif isinstance(member, ast.Call):
                yield _Site(member, _Target(MarkPlace.VARIABLE, stand_in, self._file))
        yield from self._in_loose_params(value, stand_in)

    def _in_loose_params(self, node: ast.AST, stand_in: str) -> Iterator[_Site]:
        return self._in_params(node, _Target(MarkPlace.LOOSE_PARAM, stand_in, self._file))

    def _in_params(
        self, node: ast.AST, target: _Target, *, is_whole_id: bool = False
    ) -> Iterator[_Site]:
        """The marks of each `pytest.param` in the node.

        `is_whole_id` says that nothing else goes between the brackets of the test's id.
        """
        has_ids = "ids" in _keywords(node)
        for call in ast.walk(node):
            if not (isinstance(call, ast.Call) and self._names.is_param(call)):
                continue
            if marks := _keywords(call).get("marks"):
                case = _case_of(call, is_whole_id=is_whole_id, has_ids=has_ids)
                for mark in _members(marks):
                    yield _Site(mark, target._replace(test=f"{target.test}[{case}]"))


def _members(node: ast.expr) -> list[ast.expr]:
    """The items of a list or tuple; or else the node alone."""
    return list(node.elts) if isinstance(node, ast.List | ast.Tuple) else [node]


def _keywords(node: ast.AST) -> dict[str, ast.expr]:
    if not isinstance(node, ast.Call):
        return {}
    return {keyword.arg or "**": keyword.value for keyword in node.keywords}


def _case_of(param: ast.Call, *, is_whole_id: bool, has_ids: bool) -> str:
    """What stands between the brackets of its id; within stars, if that is only a guess."""
    own_id = _keywords(param).get("id")
    values = [own_id] if own_id else param.args
    words = [
        str(value.value) if isinstance(value, ast.Constant) else ast.unparse(value)
        for value in values
    ]
    case = "-".join(words)[:_MAX_CASE_CHARACTERS]
    is_literal = all(isinstance(value, ast.Constant) for value in values)
    is_renamed = has_ids and not own_id
    return case if is_whole_id and is_literal and not is_renamed else f"*{case}*"


def _waiver_at(site: _Site, names: Names, lines: list[str], path: Path, file: str) -> Waiver | None:
    node = site.node
    kind = _KINDS.get(names.called(node))
    if not kind:
        return None
    arguments = _arguments_of(node, kind, names)
    span = SourceSpan(
        first_line=node.lineno,
        first_column=node.col_offset,
        last_line=node.end_lineno or node.lineno,
        last_column=node.end_col_offset or 0,
    )
    comment = _comment_after(span, lines)
    if arguments.condition and not links_in(f"{arguments.reason} {comment}"):
        return None  # It states a requirement, not a debt.
    source = lines[span.first_line - 1].rstrip("\r\n")
    is_one_line = span.first_line == span.last_line
    mark = SourceMark(
        path=path,
        file=file,
        span=span,
        source=source,
        place=site.target.place,
        enclosing_id=site.target.enclosing_id,
        condition=arguments.condition,
        extras=arguments.extras,
    )
    return Waiver(
        line=span.first_line,
        test=site.target.test,
        scope=None,
        marker=kind.marker,
        reason=arguments.reason,
        comment=comment,
        start=_index_of(span.first_column, source),
        end=_index_of(span.last_column, source) if is_one_line else len(source),
        mark=mark,
    )


def _arguments_of(mark: ast.expr, kind: _Kind, names: Names) -> _Arguments:
    positional = list(mark.args) if isinstance(mark, ast.Call) else []
    keywords = _keywords(mark)
    reason = keywords.pop("reason", None)
    if not reason and positional and kind.ends_with_reason:
        reason = positional.pop()
    if "condition" in keywords:
        positional.append(keywords.pop("condition"))
    conditions = [ast.unparse(node) for node in positional if not _is_true(node)]
    return _Arguments(
        reason=_text_of(reason, names) if reason else None,
        condition=", ".join(conditions),
        extras=tuple(f"{key}={ast.unparse(value)}" for key, value in keywords.items()),
    )


def _is_true(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is True


def _index_of(column: int, line: str) -> int:
    """The index in the line for a column of `ast`, which counts bytes."""
    return len(line.encode()[:column].decode())


def _comment_after(span: SourceSpan, lines: list[str]) -> str:
    """The comment on the mark's last line, unless other code stands between them."""
    line = lines[span.last_line - 1]
    rest = line[_index_of(span.last_column, line) :]
    code, _, comment = rest.partition("#")
    return "" if code.strip(" \t,)]") else comment.strip()


def _text_of(node: ast.expr, names: Names) -> str | None:
    """A reason on one line. Where its value is not known, its source stands in."""
    match node:
        case ast.Constant(value):
            words = str(value)
        case ast.Name(name) if name in names.texts:
            words = names.texts[name]
        case ast.JoinedStr(parts):
            words = ""
            for part in parts:
                if isinstance(part, ast.FormattedValue):
                    words += _text_of(part.value, names) or ""
                else:
                    words += ast.literal_eval(part)
        case _:
            words = ast.unparse(node)
    words = words.encode(errors="replace").decode()  # A literal may hold a lone surrogate.
    return " ".join(words.split()) or None
