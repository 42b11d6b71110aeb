"""What the names in a test file stand for, without running it."""

import ast

from unwaive.marks.branches import branches


class Names:
    """The full dotted names behind a file's own, as far as imports and plain aliases tell."""

    def __init__(self, tree: ast.Module) -> None:
        self._meanings: dict[str, str] = {}
        for node, _conditions in branches(tree.body):
            self._learn(node)

    def _learn(self, node: ast.stmt) -> None:
        match node:
            case ast.Import(names=aliases):
                for alias in aliases:
                    self._meanings[alias.asname or alias.name] = alias.name
            case ast.ImportFrom(module=module, names=aliases):
                for alias in aliases:
                    self._meanings[alias.asname or alias.name] = f"{module}.{alias.name}"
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
