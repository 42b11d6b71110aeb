"""Test lists in YAML: contexts of conditional blocks, or one `tests:` list."""

from collections.abc import Iterator
from pathlib import Path

from yaml import MappingNode, Node, SequenceNode

from unwaive.matrix.conditions import COMPARISONS, SECTIONS, Clause
from unwaive.matrix.testlists import Block, Entry, Flaw, TestList, parse_entry
from unwaive.util import yamltext
from unwaive.util.words import did_you_mean
from unwaive.util.yamltext import BadYaml, mapping, pairs, scalar, scalars, sequence

_UNKNOWN_FORM = (
    "this is no test list of a known form; write it as a list of names, "
    "or move it out of the folders in `test_lists`"
)


def parse_yaml(text: str, path: Path) -> TestList:
    flaws: list[Flaw] = []
    try:
        root = yamltext.compose(text)
        if isinstance(root, SequenceNode):
            return TestList(path, [Block(path, 1, None, [], _entries(root, flaws))], flaws)
        if root and not _has_known_form(root):
            return TestList(path, [], [Flaw("unreadable", 1, 1, _UNKNOWN_FORM)])
        top = mapping(root, "a test list") if root else {}
        if "tests" in top:
            return TestList(path, [Block(path, 1, None, [], _entries(top["tests"], flaws))], flaws)
        top.pop("version", None)
        blocks = [
            _block(path, context, node, flaws)
            for context, nodes in top.items()
            for node in sequence(nodes, f"the context `{context}`")
        ]
    except BadYaml as bad:
        return TestList(path, [], [Flaw("syntax", bad.line, bad.column, bad.message)])
    return TestList(path, blocks, flaws)


def _has_known_form(root: Node) -> bool:
    """Whether it has `tests`, or only contexts: lists of blocks, with or without mistakes."""
    if not isinstance(root, MappingNode):
        return False
    top = mapping(root, "a test list")
    contexts = [node for key, node in top.items() if key != "version" and node.value]
    return "tests" in top or all(
        isinstance(node, SequenceNode) and isinstance(node.value[0], MappingNode)
        for node in contexts
    )


def _block(path: Path, context: str, node: Node, flaws: list[Flaw]) -> Block:
    parts = _only(node, "a block", ("condition", "tests"))
    if len(parts) < 2:
        raise BadYaml("a block needs both `condition` and `tests`; add the other", node.start_mark)
    clauses = list(_clauses(parts["condition"])) if parts["condition"].value else []
    return Block(path, node.start_mark.line + 1, context, clauses, _entries(parts["tests"], flaws))


def _only(node: Node, what: str, allowed: tuple[str, ...]) -> dict[str, Node]:
    for key, _ in pairs(node, what):
        if key.value not in allowed:
            advice = did_you_mean(key.value, allowed) or f"; use {', '.join(allowed)}"
            raise BadYaml(f"{what} has no key `{key.value}`{advice}", key.start_mark)
    return mapping(node, what)


def _clauses(condition: Node) -> Iterator[Clause]:
    for section, node in _only(condition, "a condition", SECTIONS).items():
        for key, value in pairs(node, f"`{section}`") if node.value else ():
            place = key.start_mark.line + 1, key.start_mark.column + 1
            if section != "ranges":
                yield Clause(key.value, section, scalars(value, f"`{key.value}`"), *place)
                continue
            for comparison, bound in _only(value, "a range", tuple(COMPARISONS)).items():
                try:
                    yield Clause(
                        key.value, comparison, [str(float(scalar(bound, "a bound")))], *place
                    )
                except ValueError:
                    raise BadYaml(
                        f"`{comparison}` needs a number; correct it", bound.start_mark
                    ) from None


def _entries(tests: Node, flaws: list[Flaw]) -> list[Entry]:
    found = []
    for item in sequence(tests, "`tests`"):
        node = (
            mapping(item, "an entry").get("case", item) if isinstance(item, MappingNode) else item
        )
        if text := " ".join(scalar(node, "an entry").strip().splitlines()):
            found += parse_entry(text, node.start_mark.line + 1, node.start_mark.column + 1, flaws)
    return found
