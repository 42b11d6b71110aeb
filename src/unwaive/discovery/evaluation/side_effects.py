"""What a call or an attribute may do besides giving a value."""

import ast
from collections.abc import Sequence
from typing import Any

from unwaive.discovery.evaluation import attributes, invalidation
from unwaive.discovery.evaluation.values import Class, External, Scope, Unknown

# Code can get hold of a namespace through these.
NAMESPACE_ATTRIBUTES = frozenset(["_getframe", "currentframe", "__dict__", "modules"])
_CALLS_THAT_END_AN_IMPORT = ("pytest.skip", "sys.exit")


def of_namespace_attribute(node: ast.Attribute, scope: Scope, owner: Any) -> None:
    """Opens the namespaces that one of NAMESPACE_ATTRIBUTES gives away."""
    if node.attr == "modules" and not isinstance(owner, External):
        return  # It is not `sys.modules`.
    reason = f"`{node.attr}` at {scope.where(node)}"
    if isinstance(owner, Class):
        owner.body.open = reason
    elif isinstance(owner, External | Scope):
        invalidation.open_namespaces(scope, reason)


def of_setattr(node: ast.Call, scope: Scope, args: Sequence[Any]) -> None:
    """Does what `setattr` does; or with only two arguments, `delattr`."""
    owner, name, *values = args
    value = values[0] if values else Unknown("delattr")
    attributes.put(scope.runtime, owner, name, value, scope.where(node))


def of_unknown_call(node: ast.Call, scope: Scope, callee: Any, arguments: tuple[Any, ...]) -> None:
    """Invalidates what a call could have changed that was made for its effect, and not followed."""
    where = scope.where(node)
    reason = f"the call at {where}"
    invalidation.invalidate_value(scope.runtime, arguments, reason)
    if any(map(_is_module_name, node.args)):
        # With its name, the callee can find the module and add to it.
        invalidation.open_namespaces(scope, reason)
    ends_import = isinstance(callee, External) and callee.dotted_name in _CALLS_THAT_END_AN_IMPORT
    if ends_import and not scope.is_function:
        scope.module.doubt = f"{callee.dotted_name}() at {where}"


def _is_module_name(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == "__name__"
