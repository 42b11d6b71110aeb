"""The parts in which two versions of a file differ."""

import ast
import copy
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from unwaive.impact.module import Module
from unwaive.impact.parts import Kind, Part, inner_functions


class Difference(NamedTuple):
    """A part that was edited is in both lists. A new function's body is in neither."""

    old: list[Part]
    new: list[Part]
    within: list[Part]  # old bodies that differ only inside the functions which they define


def difference_between(old: Module, new: Module) -> Difference:
    difference = _of_statements(old, new)
    for body in old.parts:
        if body.kind is not Kind.BODY:
            continue
        before = old.bodies_named(body.qualified_name)
        after = new.bodies_named(body.qualified_name)
        if [part.text for part in before] == [part.text for part in after]:
            continue
        if list(map(_outline_of, before)) == list(map(_outline_of, after)):
            difference.within.append(body)
            continue
        difference.old.append(body)
        if _is_called_unseen(body, after):
            difference.old.append(old.signature_of(body))
    return difference


def _of_statements(old: Module, new: Module) -> Difference:
    """They run in order, so one that has moved has changed."""
    before = old.statements
    after = new.statements
    matcher = SequenceMatcher(
        a=[part.text for part in before], b=[part.text for part in after], autojunk=False
    )
    difference = Difference(old=[], new=[], within=[])
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if tag != "equal":
            difference.old.extend(before[old_start:old_end])
            difference.new.extend(after[new_start:new_end])
    return difference


def _outline_of(body: Part) -> str:
    """Its text without what its inner functions do, if each call of those leaves a trace."""
    outline = replace(body, nodes=copy.deepcopy(body.nodes))
    for function in inner_functions(outline):
        inner = replace(body, nodes=function.body)
        has_only_docstring = len(function.body) == 1 and ast.get_docstring(function) is not None
        if not (_yields(inner) or has_only_docstring):
            function.body = []
    return outline.text


def _is_called_unseen(body: Part, successors: list[Part]) -> bool:
    """Whether a call that the change bears on may have left no trace.

    A function that has only a docstring has no line to cover, and a generator is not entered
    until it is used.
    """
    return not body.nodes or (_yields(body) and not all(map(_yields, successors)))


def _yields(body: Part) -> bool:
    nodes = (inner for node in body.nodes for inner in ast.walk(node))
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)


def is_inert(statement: Part) -> bool:
    """Whether running it can neither fail nor do more than bind a literal or a function."""
    if statement.kind is Kind.IMPORT:
        return False
    nodes = [inner for node in statement.nodes for inner in ast.walk(node)]
    computes = (ast.Call, ast.BinOp, ast.Attribute, ast.Raise, ast.Assert)
    return not statement.uses.chains and not any(isinstance(node, computes) for node in nodes)
