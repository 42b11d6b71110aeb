"""What later assignments, and the conditions around them, make of a value."""

import ast

from unwaive.loosening.bindings import Binding, How
from unwaive.loosening.terms import Among, Term, choice, conditional, name_of_operation, operation


def changed(value: Term, binding: Binding, new: Term, conditions: list[Term]) -> Term:
    """The value after one more binding."""
    if isinstance(binding.line_of_code, ast.AugAssign):
        operator = type(binding.line_of_code.op).__name__
        return operation(operator, new.site, value, only_if(conditions, new))
    if binding.how is How.ADDED_TO:
        is_empty = name_of_operation(value) in ("List", "Dict") and not value.parts
        added = only_if(conditions, new)
        return added if is_empty else choice(Among.BRANCHES, [value, added])
    if not conditions:
        return choice(Among.BRANCHES, [value, new])
    is_single = len(conditions) == 1
    condition = conditions[0] if is_single else operation("And", new.site, *conditions)
    return conditional(condition, new, value)


def only_if(conditions: list[Term], element: Term) -> Term:
    """An element that counts only where the conditions hold."""
    if not conditions:
        return element
    return operation("Where", conditions[0].site, element, *conditions)


def one_of(values: list[Term]) -> Term | None:
    """Any of these; None if there are none."""
    if len(values) > 1:
        return choice(Among.BRANCHES, values)
    return values[0] if values else None
