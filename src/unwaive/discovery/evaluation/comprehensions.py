"""Evaluates comprehensions and generator expressions."""

import ast
from collections.abc import Iterator
from typing import Any

from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.assignments import Evaluate, assign
from unwaive.discovery.evaluation.values import Scope, Stream

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def build(evaluate: Evaluate, node: _Comprehension, scope: Scope) -> Any:
    """The value of a comprehension. A generator expression is run to its end at once."""
    runtime = scope.runtime
    inner = Scope(runtime, scope.for_nested_code(), is_function=True)
    # Only the first iterable is evaluated outside, where a class's names can be seen.
    source = evaluate(node.generators[0].iter, scope)
    rounds = _rounds(evaluate, node.generators, source, inner)
    if isinstance(node, ast.DictComp):
        result = {}
        for _ in rounds:
            key = ops.require_key(runtime, evaluate(node.key, inner))
            result[key] = evaluate(node.value, inner)
        return result
    items = [evaluate(node.elt, inner) for _ in rounds]
    if isinstance(node, ast.ListComp):
        return items
    if isinstance(node, ast.SetComp):
        return {ops.require_key(runtime, item) for item in items}
    return Stream(items)


def _rounds(
    evaluate: Evaluate, loops: list[ast.comprehension], source: Any, scope: Scope
) -> Iterator[None]:
    """Yields once for each round that passes the `if`s, with the loop variables bound in `scope`.

    `source` is what the first loop runs over.
    """
    runtime = scope.runtime
    loop, *inner_loops = loops
    for item in ops.items_of(runtime, source):
        runtime.spend(1)
        assign(evaluate, loop.target, item, scope)
        if not all(ops.truth(runtime, evaluate(test, scope)) for test in loop.ifs):
            continue
        if inner_loops:
            inner_source = evaluate(inner_loops[0].iter, scope)
            yield from _rounds(evaluate, inner_loops, inner_source, scope)
        else:
            yield
