"""Finds the ids in a YAML list, each with what stands around it.

- reason: why          section:
  condition: a>=1        - ID
  tests:                 - ID >=1.2,<2 win32
  - ID
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from unwaive.util import yamltext
from unwaive.util.yamltext import BadYaml

_TESTS = "tests"
_GROUP_KEYS = frozenset(["reason", "marker", "strict", "run", "condition"])
_KEYS_OF_REASON = ("reason", "issue", "bug")
_FALSE_WORDS = ("false", "no", "off")
_SAYS_WAIVED = re.compile(
    r"deselect|skip|fail|waive|exclu|disable|ignore|broken|flak|known|quarantin"
    r"|^(all|always|common|default|tests)$",
    re.IGNORECASE,
)
_SAYS_WHERE = re.compile(
    r"(?<![a-z])(?:[cgtx]pu|cuda|rocm|arm|linux|win(?:dows)?|mac(?:os)?|darwin|pypy|py(?=\d))"
    r"\d*(?![a-z])",
    re.IGNORECASE,
)
_FILLER = re.compile(r"expected|tests?|on|only", re.IGNORECASE)


class Group(NamedTuple):
    """What a group says of all its tests."""

    reason: str | None
    reason_node: yaml.Node | None
    condition: str
    runs: bool
    last: yaml.Node  # the value with which its text ends


class Items(NamedTuple):
    """One YAML list of ids."""

    node: yaml.Node
    ids: list[yaml.ScalarNode]
    scope: str | None  # its section's name, unless that holds everywhere
    group: Group | None


def items_in(root: yaml.Node | None) -> list[Items]:
    """Every list of ids, in the file's order. Raises BadYaml for any other shape."""
    if root is None:
        return []
    if not isinstance(root, yaml.MappingNode) or _is_group(root):
        return list(_in_section(root, None))
    sections = yamltext.mapping(root, "the file")
    return [each for name, node in sections.items() for each in _in_section(node, _scope_of(name))]


def _scope_of(section: str) -> str | None:
    """`deselected_tests` holds everywhere, but `gpu` and `skip_on_gpu` only on `gpu`."""
    if not _SAYS_WAIVED.search(section):
        return section
    if not _SAYS_WHERE.search(section):
        return None
    words = re.split(r"[-_\s]+", section)
    places = [word for word in words if not (_SAYS_WAIVED.search(word) or _FILLER.fullmatch(word))]
    return "-".join(places) or section


def _is_group(node: yaml.MappingNode) -> bool:
    return not _GROUP_KEYS.isdisjoint(yamltext.mapping(node, "a group"))


def _in_section(node: yaml.Node, scope: str | None) -> Iterator[Items]:
    if isinstance(node, yaml.MappingNode):
        yield _in_group(node, scope)
        return
    members = _members_of(node, "a section")
    groups = [member for member in members if not isinstance(member, yaml.ScalarNode)]
    if not groups or len(groups) < len(members):
        ids = [member for member in members if isinstance(member, yaml.ScalarNode)]
        yield Items(node, ids, scope, None)
    for group in groups:
        yield _in_group(group, scope)


def _in_group(node: yaml.Node, scope: str | None) -> Items:
    values = yamltext.mapping(node, "a group")
    if _TESTS not in values:
        message = "a group needs `tests`; put an id in quotes if it holds `: `"
        raise BadYaml(message, node.start_mark)

    def text_of(key: str) -> str:
        return " ".join(yamltext.scalar(values[key], f"`{key}`").split()) if key in values else ""

    ids = []
    for member in _members_of(values[_TESTS], "`tests`"):
        yamltext.scalar(member, "an id")
        assert isinstance(member, yaml.ScalarNode)
        ids.append(member)
    group = Group(
        reason=" ".join(filter(None, map(text_of, _KEYS_OF_REASON))) or None,
        reason_node=values.get("reason"),
        condition=text_of("condition"),
        runs=text_of("run").lower() not in _FALSE_WORDS,
        last=_last_value_in(node),
    )
    return Items(values[_TESTS], ids, scope, group)


def _members_of(node: yaml.Node, what: str) -> list[yaml.Node]:
    return [] if node.tag.endswith(":null") else yamltext.sequence(node, what)


def _last_value_in(node: yaml.Node) -> yaml.Node:
    """A block's own end lies where the next thing starts, behind any comments."""
    if isinstance(node, yaml.ScalarNode) or getattr(node, "flow_style", False):
        return node
    last = node.value[-1]
    return _last_value_in(last[1] if isinstance(node, yaml.MappingNode) else last)
