"""YAML as nodes, which keep their line numbers and their text as it was written."""

from collections.abc import Iterator
from typing import Any

import yaml

MAX_DEPTH = 64
MAX_NODES = 2_000_000
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class BadYaml(Exception):
    """Lines and columns count from 1."""

    def __init__(self, message: str, mark: Any) -> None:
        self.message = message
        self.line: int = mark.line + 1 if mark else 1
        self.column: int = mark.column + 1 if mark else 1


def compose(text: str) -> yaml.Node | None:
    try:
        _measure(text)
        node: yaml.Node | None = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        what = ", ".join(filter(None, [error.context, error.problem]))
        advice = "correct the indentation, or put the entry in quotes"
        raise BadYaml(f"not valid YAML: {what}; {advice}", error.problem_mark) from None
    except (yaml.YAMLError, ValueError):
        raise BadYaml("not valid YAML: it holds a control character; delete it", None) from None
    return node


def load(text: str) -> Any:
    """As plain data, with every scalar as text: `3.10` is no number."""
    compose(text)
    try:
        return yaml.load(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        raise BadYaml(f"not valid YAML: {error.problem}; simplify it", error.problem_mark) from None


def _measure(text: str) -> None:
    """Deep nesting would overflow the C parser's stack, and aliases of aliases would make a walk endless."""
    sizes: dict[str, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor or ""] = total - before
        total += sizes.get(event.anchor or "", 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or total > MAX_NODES:
            limit = (
                f"more than {MAX_DEPTH} levels deep"
                if total <= MAX_NODES
                else f"over {MAX_NODES:,} values"
            )
            raise BadYaml(f"this YAML is {limit}; simplify it", event.start_mark)


def pairs(node: yaml.Node, what: str) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    """A mapping's keys and values, with those that `<<` merges in."""
    if not isinstance(node, yaml.MappingNode):
        raise BadYaml(f"{what} must be a mapping; write it as `key: value` lines", node.start_mark)
    seen: set[str] = set()
    for key, value in node.value:
        if (name := scalar(key, "a key")) in seen:
            raise BadYaml(
                f"the key `{name}` is given twice, so one would be lost; join them", key.start_mark
            )
        seen.add(name)
        if name != "<<":
            yield key, value
    for key, value in node.value:
        for merged in (
            (value.value if isinstance(value, yaml.SequenceNode) else [value])
            if key.value == "<<"
            else ()
        ):
            if (
                merged.end_mark.index >= node.end_mark.index
                and merged.start_mark.index <= node.start_mark.index
            ):
                raise BadYaml("a mapping cannot merge itself in; remove this `<<`", key.start_mark)
            inherited = [
                pair for pair in pairs(merged, "what `<<` names") if pair[0].value not in seen
            ]
            seen.update(pair[0].value for pair in inherited)
            yield from inherited


def mapping(node: yaml.Node, what: str) -> dict[str, yaml.Node]:
    return {key.value: value for key, value in pairs(node, what)}


def sequence(node: yaml.Node, what: str) -> list[yaml.Node]:
    if isinstance(node, yaml.ScalarNode) and not node.value:
        return []
    if not isinstance(node, yaml.SequenceNode):
        raise BadYaml(f"{what} must be a list; start each item with `- `", node.start_mark)
    return list(node.value)


def scalar(node: yaml.Node, what: str) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise BadYaml(
            f"{what} must be plain text; put it in quotes if it holds `: `", node.start_mark
        )
    return str(node.value)


def scalars(node: yaml.Node, what: str) -> list[str]:
    """One value, or a list of them."""
    return [
        scalar(item, what)
        for item in (node.value if isinstance(node, yaml.SequenceNode) else [node])
    ]
