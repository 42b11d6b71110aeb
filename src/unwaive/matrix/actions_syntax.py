"""GitHub's language of workflows: the rows of a matrix, and the values of plain expressions."""

import itertools
import re
from typing import Any

from unwaive.util.yamltext import Quoted

# A part of a workflow, or one row of a matrix: its values by their keys.
Fields = dict[str, Any]

EXPRESSION = re.compile(r"\$\{\{((?:(?!\}\}).)*)\}\}", re.DOTALL)
_LITERAL = re.compile(r"'([^']*)'")
_REFERENCE = re.compile(r"\w+(\.[\w-]+)+")
_COMPARISON = re.compile(r"(?P<left>.+?)(?P<operator>[=!]=)(?P<right>.+)")
_MAX_JOBS = 256  # GitHub's own limit for a matrix


def mapping(value: object) -> Fields:
    """Empty where a workflow has anything else."""
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Fields]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def combinations(matrix: Fields) -> list[Fields]:
    """The jobs of a matrix, after its `exclude` and `include`."""
    axes = {key: values for key, values in matrix.items() if isinstance(values, list)}
    included = mappings(axes.pop("include", None))
    excluded = mappings(axes.pop("exclude", None))
    jobs = _product(axes, excluded) if axes or not included else []
    extra = []
    for addition in included:
        shared = axes.keys() & addition.keys()
        fitting = [job for job in jobs if all(job[key] == addition[key] for key in shared)]
        for job in fitting:
            job.update(addition)
        if not fitting:
            extra.append(addition)
    return jobs + extra


def _product(axes: dict[str, list[Any]], excluded: list[Fields]) -> list[Fields]:
    rows = itertools.islice(itertools.product(*axes.values()), _MAX_JOBS)
    jobs = (dict(zip(axes, row, strict=True)) for row in rows)
    return [job for job in jobs if not any(_fits(rule, job) for rule in excluded)]


def _fits(rule: object, value: object) -> bool:
    """A mapping in `exclude` need name only some of the keys."""
    if isinstance(rule, dict) and isinstance(value, dict):
        return all(_fits(wanted, value.get(key)) for key, wanted in rule.items())
    return rule == value


class _UnknownError(Exception):
    """Only a run of the workflow could tell an expression's value."""


def evaluated(value: Any, contexts: dict[str, Fields]) -> Any:
    """The value with its expressions worked out. Those that `contexts` do not decide stay."""
    if isinstance(value, dict):
        return {key: evaluated(item, contexts) for key, item in value.items()}
    if isinstance(value, list):
        return [evaluated(item, contexts) for item in value]

    def value_of(expression: re.Match[str]) -> object:
        try:
            return _first_true(expression[1], contexts)
        except _UnknownError:
            return expression[0]

    if whole := EXPRESSION.fullmatch(str(value).strip()):
        return value_of(whole)  # It may be a list or a mapping.
    return EXPRESSION.sub(lambda part: str(value_of(part)), str(value))


def _first_true(expression: str, contexts: dict[str, Fields]) -> object:
    """The value of terms that are joined by `||` and `&&`, with no brackets."""
    if "(" in expression:
        raise _UnknownError
    for alternative in expression.split("||"):
        for term in alternative.split("&&"):
            value = _term(term.strip(), contexts)
            if not _is_true(value):
                break
        else:
            return value
    return value


def _term(text: str, contexts: dict[str, Fields]) -> object:
    if literal := _LITERAL.fullmatch(text):
        return Quoted(literal[1])
    if compared := _COMPARISON.fullmatch(text):
        left = _term(compared["left"].strip(), contexts)
        right = _term(compared["right"].strip(), contexts)
        are_equal = str(left).lower() == str(right).lower()
        return "true" if are_equal == (compared["operator"] == "==") else "false"
    context, *keys = text.split(".")
    if not (_REFERENCE.fullmatch(text) and context in contexts):
        raise _UnknownError
    value: object = contexts[context]
    for key in keys:
        value = mapping(value).get(key, "")
    return value


def _is_true(value: object) -> bool:
    return bool(value) and (isinstance(value, Quoted) or value not in ("false", "null", "0"))
