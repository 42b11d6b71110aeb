"""What the names in a test file stand for, without running it."""

import ast
from collections.abc import Iterator

from unwaive.source import definitions


class Names:
    """The full dotted names behind a file's own, as far as imports and plain aliases tell."""

    def __init__(self, tree: ast.Module) -> None:
        self._meanings: dict[str, str] = {}
        self.texts: dict[str, str] = {}  # the variables that hold a string
        for node in statements(tree):
            self._learn(node)

    def _learn(self, node: ast.stmt) -> None:
        match node:
            case ast.Import(names=aliases):
                for alias in aliases:
                    self._meanings[alias.asname or alias.name] = alias.name
            case ast.ImportFrom(module=module, names=aliases):
                for alias in aliases:
                    self._meanings[alias.asname or alias.name] = f"{module}.{alias.name}"
            case ast.Assign(targets=[ast.Name(name), *_], value=ast.Constant(str(text))):
                self.texts[name] = text
            case ast.Assign(targets=[ast.Name(name), *_], value=value):
                if meaning := self.of(value):
                    self._meanings[name] = meaning

    def of(self, node: ast.AST) -> str:
        """Such as `pytest.mark.skip` for `m.skip`; empty for what is no dotted name."""
        if isinstance(node, ast.Name):
            return self._meanings.get(node.id, node.id)
        if isinstance(node, ast.Attribute) and (owner := self.of(node.value)):
            return f"{owner}.{node.attr}"
        return ""

    def called(self, node: ast.AST) -> str:
        """Like `of`, but for a call it names the function. A decorator may be either."""
        return self.of(node.func if isinstance(node, ast.Call) else node)

    def is_param(self, node: ast.AST) -> bool:
        """Whether the node is a call of `pytest.param`."""
        return isinstance(node, ast.Call) and self.called(node) == "pytest.param"


def statements(scope: ast.AST) -> Iterator[ast.stmt]:
    """A scope's own statements, and those under its `if`, `try` and `with`."""
    for part in ("body", "handlers", "orelse", "finalbody"):
        for node in getattr(scope, part, ()):
            yield node
            if not isinstance(node, definitions.Definition):
                yield from statements(node)
