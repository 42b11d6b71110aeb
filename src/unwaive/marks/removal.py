"""Takes marks out of a file. Each cut is also made in the syntax tree, and is given up unless the two agree."""

import ast
import re
from collections.abc import Collection, Iterable
from typing import Any

from unwaive.lists.waiver import MarkPlace, Waiver
from unwaive.marks.scan import Names
from unwaive.source import definitions
from unwaive.source.surgery import EditableSource


class _Cut:
    """One change to a text, beside the tree that it should lead to."""

    def __init__(self, text: str) -> None:
        self.source, self.tree = EditableSource(text), definitions.parse(text) or ast.Module([], [])
        self.names = Names(self.tree)
        self.parents: dict[Any, Any] = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }

    def checked(self, text: str | None) -> str | None:
        tree = None if text is None else definitions.parse(text)
        if text is None or tree is None or ast.dump(tree) != ast.dump(self.tree):
            return None
        return text if EditableSource(text).comments() == self.source.comments() else None

    def at(self, kind: Any, line: int, column: int) -> Any:
        """The outermost such node that starts there."""
        return next(
            (
                n
                for n in ast.walk(self.tree)
                if isinstance(n, kind) and (n.lineno, n.col_offset) == (line, column)
            ),
            None,
        )

    def _mentions(self, name: str) -> int:
        """An assignment counts only once, as each class may have its own."""
        nodes = [
            node for node in ast.walk(self.tree) if isinstance(node, ast.Name) and node.id == name
        ]
        return 1 + sum(
            isinstance(n.ctx, ast.Load) or isinstance(self.parents[n], ast.AugAssign) for n in nodes
        )

    def remove(self, node: Any) -> str | None:
        parent, source = self.parents[node], self.source
        if isinstance(parent, definitions.Definition) and node in parent.decorator_list:
            parent.decorator_list.remove(node)
            sign = source.operator("@", 0, source.start(node), last=True)
            return None if sign is None else source.replaced(sign, source.end(node))
        if isinstance(parent, ast.Assign | ast.AnnAssign) and self._mentions("pytestmark") > 1:
            parent.value = ast.List([], ast.Load())  # Later lines may add to it.
            return source.replaced(source.start(node), source.end(node), b"[]")
        if isinstance(node, ast.stmt):
            body = next(
                each
                for _, each in ast.iter_fields(parent)
                if isinstance(each, list) and node in each
            )
            is_alone = len(body) == 1 and not isinstance(parent, ast.Module)
            body[body.index(node) : body.index(node) + 1] = [ast.Pass()] * is_alone
            return source.without_statement(node, is_alone=is_alone)
        if isinstance(node, ast.keyword):
            text = source.without_item(
                node, sorted([*parent.args, *parent.keywords], key=source.start), source.end(parent)
            )
            parent.keywords.remove(node)
            return text
        items = getattr(parent, "elts", None) or getattr(parent, "names", [])
        if len(items) < 2:
            return self.remove(parent)
        if isinstance(parent, ast.Tuple) and len(items) == 2:  # What is left must stay a tuple.
            items.remove(node)
            inner = source.data[source.start(items[0]) : source.end(items[0])]
            return source.replaced(source.start(parent), source.end(parent), b"(" + inner + b",)")
        text = source.without_item(node, items, source.end(parent))
        items.remove(node)
        return text

    def unwrap(self, call: ast.Call) -> str | None:
        """`pytest.param(1, 2)` becomes `(1, 2)`, and `pytest.param(1)` becomes `1` where that surely means the same."""
        rows, source = self.parents[call], self.source
        if (
            call.keywords
            or not isinstance(rows, ast.List | ast.Tuple)
            or any(isinstance(each, ast.Starred) for each in call.args)
        ):
            return None
        if len(call.args) > 1:
            rows.elts[rows.elts.index(call)] = ast.Tuple(call.args, ast.Load())
            return source.replaced(source.start(call), source.end(call.func))
        owner = self.parents[rows]
        argument_names = getattr(next(iter(getattr(owner, "args", ())), None), "value", None)
        is_one_name = self.names.called(owner).endswith("parametrize") and re.fullmatch(
            r"\s*\w+\s*", str(argument_names or "")
        )
        if not call.args or not (
            (is_one_name and isinstance(argument_names, str))
            or getattr(owner, "arg", None) == "params"
        ):
            return None
        rows.elts[rows.elts.index(call)] = call.args[0]
        inner = source.data[source.start(call.args[0]) : source.end(call.args[0])]
        return (
            None
            if source.comments(source.start(call), source.end(call))
            else source.replaced(source.start(call), source.end(call), inner)
        )


def without_marks(
    data: bytes, waivers: Iterable[Waiver], exported: Collection[str] = ()
) -> tuple[bytes, list[Waiver]]:
    """The file, and the marks that could not be taken out safely. Going upwards keeps the other positions true."""
    text = original = definitions.decoded(data)
    left = []
    for waiver in sorted(waivers, key=lambda each: (each.line, each.start), reverse=True):
        if (shorter := _without_mark(text, waiver)) is None:
            left.append(waiver)
        text = text if shorter is None else shorter
    return _without_idle_imports(original, text, exported).encode(
        definitions.encoding_of(data)
    ), left


def _without_mark(text: str, waiver: Waiver) -> str | None:
    assert waiver.mark
    cut = _Cut(text)
    node = wrapper = cut.at(ast.Call | ast.Attribute | ast.Name, *waiver.mark.span[:2])
    if node is None or waiver.mark.place is MarkPlace.VARIABLE:
        return None
    while wrapper is not None and not (
        isinstance(wrapper, ast.Call) and cut.names.called(wrapper) == "pytest.param"
    ):
        wrapper = cut.parents.get(wrapper)
    shorter = cut.checked(cut.remove(node))
    if shorter is None or wrapper is None:
        return shorter
    cut = _Cut(shorter)
    return cut.checked(cut.unwrap(cut.at(ast.Call, wrapper.lineno, wrapper.col_offset))) or shorter


def _uses(text: str) -> set[str]:
    """Words in strings count: a condition may be a string, and `__all__` holds them."""
    words = set()
    for node in ast.walk(definitions.parse(text) or ast.Module([], [])):
        if isinstance(node, ast.Name | ast.arg):
            words.add(node.id if isinstance(node, ast.Name) else node.arg)
        elif (
            isinstance(node, ast.Constant)
            and isinstance(node.value, str)
            and "\n" not in node.value
        ):
            words.update(re.findall(r"\w+(?=\.\w)|^\w+$", node.value))
    return words


def _without_idle_imports(original: str, text: str, exported: Collection[str]) -> str:
    for name in sorted(
        _uses(original) - _uses(text) - set(exported) if "*" not in exported else ()
    ):
        cut = _Cut(text)
        imports = (node for node in cut.tree.body if isinstance(node, ast.Import | ast.ImportFrom))
        alias = next(
            (each for node in imports for each in node.names if (each.asname or each.name) == name),
            None,
        )
        shorter = cut.checked(cut.remove(alias)) if alias else None
        text = text if shorter is None else shorter
    return text
