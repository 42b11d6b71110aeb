"""Takes marks out of a file.

Each cut is also made in the syntax tree, and is given up unless the two agree.
"""

import ast
import re
from collections.abc import Collection, Iterable
from typing import Any

from unwaive.lists.waiver import Waiver
from unwaive.marks.names import Names
from unwaive.source import definitions
from unwaive.source.imports import EVERY_NAME
from unwaive.source.surgery import EditableSource

_ONE_NAME = re.compile(r"\s*\w+\s*")
_NAME_IN_STRING = re.compile(r"\w+(?=\.\w)|^\w+$")


def without_marks(
    data: bytes, waivers: Iterable[Waiver], exported: Collection[str] = ()
) -> tuple[bytes, list[Waiver]]:
    """The file without these marks, and the marks that could not be taken out safely.

    Imports that only they used go too, except the names in `exported`, which other files take.
    """
    original = definitions.decoded(data)
    text = original
    left = []
    # Going upwards keeps the other positions true.
    for waiver in sorted(waivers, key=lambda waiver: (waiver.line, waiver.start), reverse=True):
        shorter = _without_mark(text, waiver)
        if shorter is None:
            left.append(waiver)
        else:
            text = shorter
    if EVERY_NAME not in exported:
        idle = _names_used(original) - _names_used(text) - set(exported)
        for name in sorted(idle):
            text = _without_import(text, name)
    return text.encode(definitions.encoding_of(data)), left


def _without_mark(text: str, waiver: Waiver) -> str | None:
    assert waiver.mark
    span = waiver.mark.span
    cut = _Cut(text)
    node = cut.node_at(ast.expr, span.first_line, span.first_column)
    if node is None or waiver.mark.does_more or not waiver.mark.place.can_be_lifted:
        return None
    param = cut.param_around(node)
    shorter = cut.remove(node)
    if shorter is None or param is None:
        return shorter
    cut = _Cut(shorter)
    param = cut.node_at(ast.Call, param.lineno, param.col_offset)
    return cut.unwrap(param) or shorter


def _without_import(text: str, name: str) -> str:
    """The text without the first top-level import of the name, if that is safe to cut."""
    cut = _Cut(text)
    for node in cut.tree.body:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            if (alias.asname or alias.name) == name:
                shorter = cut.remove(alias)
                return text if shorter is None else shorter
    return text


def _names_used(text: str) -> set[str]:
    """Names in strings count too: a condition may be a string, and `__all__` holds them."""
    names = set()
    for node in ast.walk(_parse(text)):
        match node:
            case ast.Name(id=name) | ast.arg(arg=name):
                names.add(name)
            case ast.Constant(value=str(string)) if "\n" not in string:
                names.update(_NAME_IN_STRING.findall(string))
    return names


def _parse(text: str) -> ast.Module:
    return definitions.parse(text) or ast.Module([], [])


class _Cut:
    """One change to a text, beside the tree that it should lead to.

    It serves only once, as the change is made in its tree.
    """

    def __init__(self, text: str) -> None:
        self.tree = _parse(text)
        self._source = EditableSource(text)
        self._names = Names(self.tree)
        self._parents: dict[ast.AST, Any] = {}
        for node in ast.walk(self.tree):
            for child in ast.iter_child_nodes(node):
                self._parents[child] = node

    def node_at(self, kind: Any, line: int, column: int) -> Any:
        """The outermost such node that starts there, but for a bare tuple; or None."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Tuple):
                continue
            if isinstance(node, kind) and node.lineno == line and node.col_offset == column:
                return node
        return None

    def param_around(self, node: Any) -> Any:
        """The innermost `pytest.param` that holds the node, or None."""
        while node is not None and not self._names.is_param(node):
            node = self._parents.get(node)
        return node

    def remove(self, node: ast.AST) -> str | None:
        """The text without the node, or what held only it; None if that is not safe."""
        return self._verify(self._remove(node))

    def unwrap(self, param: ast.Call) -> str | None:
        """The text with a bare `pytest.param` as its values; None unless that means the same."""
        rows = self._parents[param]
        if param.keywords or not param.args or not isinstance(rows, ast.List | ast.Tuple):
            return None
        if any(isinstance(value, ast.Starred) for value in param.args):
            return None
        source = self._source
        start = source.start(param)
        end = source.end(param)
        index = rows.elts.index(param)
        if len(param.args) > 1:  # `pytest.param(1, 2)` becomes `(1, 2)`.
            rows.elts[index] = ast.Tuple(param.args, ast.Load())
            return self._verify(source.replace(start, source.end(param.func)))
        if not self._holds_single_values(rows) or source.comments(start, end):
            return None
        [value] = param.args  # `pytest.param(1)` becomes `1`.
        rows.elts[index] = value
        return self._verify(source.replace(start, end, source.bytes_of(value)))

    def _holds_single_values(self, rows: ast.expr) -> bool:
        """Whether pytest surely takes each row as one value, and not as a tuple of them."""
        match owner := self._parents[rows]:
            case ast.keyword(arg="params"):
                return True
            case ast.Call(args=[ast.Constant(str(argument_names)), *_]):
                is_grid = self._names.called(owner).endswith("parametrize")
                return is_grid and _ONE_NAME.fullmatch(argument_names) is not None
        return False

    def _verify(self, text: str | None) -> str | None:
        """The text, if it parses to the changed tree and has all the comments."""
        if text is None:
            return None
        tree = definitions.parse(text)
        if tree is None or ast.dump(tree) != ast.dump(self.tree):
            return None
        return text if EditableSource(text).comments() == self._source.comments() else None

    def _remove(self, node: ast.AST) -> str | None:
        parent = self._parents[node]
        if isinstance(parent, definitions.Definition) and node in parent.decorator_list:
            return self._remove_decorator(node, parent)
        if isinstance(parent, ast.Assign | ast.AnnAssign) and self._is_pytestmark_reused():
            parent.value = ast.List([], ast.Load())  # Later lines may add to it.
            return self._source.replace_node(node, b"[]")
        if isinstance(node, ast.stmt):
            return self._remove_statement(node, parent)
        if isinstance(node, ast.keyword):
            return self._remove_keyword(node, parent)
        return self._remove_item(node, parent)

    def _is_pytestmark_reused(self) -> bool:
        """Whether it is read or added to. Assignments do not count: each class may have its own."""
        for node in ast.walk(self.tree):
            match node:
                case ast.Name("pytestmark", ast.Load()) | ast.AugAssign(ast.Name("pytestmark")):
                    return True
        return False

    def _remove_decorator(self, node: Any, parent: definitions.Definition) -> str | None:
        parent.decorator_list.remove(node)
        sign = self._source.last_operator("@", 0, self._source.start(node))
        if sign is None:
            return None
        return self._source.replace(sign, self._source.end(node))

    def _remove_statement(self, node: ast.stmt, parent: ast.AST) -> str:
        fields = (value for _, value in ast.iter_fields(parent))
        body = next(value for value in fields if isinstance(value, list) and node in value)
        body.remove(node)
        if body or isinstance(parent, ast.Module):
            return self._source.without_statement(node)
        body.append(ast.Pass())
        return self._source.replace_node(node, b"pass")

    def _remove_keyword(self, node: ast.keyword, call: ast.Call) -> str:
        arguments = sorted([*call.args, *call.keywords], key=self._source.start)
        call.keywords.remove(node)
        return self._source.without_item(node, arguments, self._source.end(call))

    def _remove_item(self, node: ast.AST, parent: Any) -> str | None:
        """Cuts from a list, a tuple or an import. A parent with nothing else in it goes too."""
        items = getattr(parent, "elts", None) or getattr(parent, "names", [])
        if len(items) <= 1:
            return self._remove(parent)
        before = list(items)
        items.remove(node)
        if isinstance(parent, ast.Tuple) and len(items) == 1:  # What is left must stay a tuple.
            return self._source.replace_node(parent, b"(%b,)" % self._source.bytes_of(items[0]))
        return self._source.without_item(node, before, self._source.end(parent))
