"""When a block of a test list applies."""

import operator
from collections.abc import Mapping
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import NamedTuple

# What a stage says about itself, to be held against conditions.
Query = Mapping[str, str]

USUAL_KEYS = frozenset(
    {
        "stage",
        "backend",
        "orchestrator",
        "auto_trigger",
        "gpu",
        "system_gpu_count",
        "cpu",
        "linux_distribution_name",
        "gpu_memory",
        "compute_capability",
        "supports_fp8",
    }
)


class ClauseKind(StrEnum):
    """How a clause compares, spelled as in a list."""

    TERMS = "terms"
    WILDCARDS = "wildcards"
    AT_LEAST = "gte"
    AT_MOST = "lte"
    ABOVE = "gt"
    BELOW = "lt"


COMPARISONS = {
    ClauseKind.AT_LEAST: operator.ge,
    ClauseKind.AT_MOST: operator.le,
    ClauseKind.ABOVE: operator.gt,
    ClauseKind.BELOW: operator.lt,
}


class Clause(NamedTuple):
    """What a condition asks of one key."""

    key: str
    kind: ClauseKind
    values: list[str]  # any one will do; a comparison has only its bound
    line: int = 0
    column: int = 1

    def passes(self, query: Query) -> bool:
        """Whether the query meets this clause. One that lacks the key does."""
        given = query.get(self.key)
        if given is None:
            return True
        if self.kind is ClauseKind.TERMS:
            return any(_equals(given, value) for value in self.values)
        if self.kind is ClauseKind.WILDCARDS:
            given = given.lower()
            return any(fnmatchcase(given, pattern.lower()) for pattern in self.values)
        compare = COMPARISONS[self.kind]
        try:
            return bool(compare(float(given), float(self.values[0])))
        except ValueError:
            return False


def _equals(given: str, value: str) -> bool:
    """Case counts, except that a list may write `true` and `false` in any."""
    if given in ("true", "false"):
        return given == value.lower()
    return given == value
