"""When a block of a test list applies."""

import operator
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

COMPARISONS = {"gte": operator.ge, "lte": operator.le, "gt": operator.gt, "lt": operator.lt}
SECTIONS = ("terms", "ranges", "wildcards")
USUAL_KEYS = frozenset(
    "stage backend orchestrator auto_trigger gpu system_gpu_count cpu linux_distribution_name gpu_memory "
    "compute_capability supports_fp8".split()
)

Query = Mapping[str, str]


class Clause(NamedTuple):
    key: str
    kind: str  # "terms", "wildcards", or one of COMPARISONS
    values: list[str]
    line: int = 0
    column: int = 1

    def passes(self, query: Query) -> bool:
        """A key that the query lacks passes."""
        given = query.get(self.key)
        if given is None:
            return True
        if self.kind == "terms":
            return any(
                given == value or given == value.lower() in ("true", "false")
                for value in self.values
            )
        if self.kind == "wildcards":
            return any(fnmatchcase(given.lower(), pattern.lower()) for pattern in self.values)
        try:
            return bool(COMPARISONS[self.kind](float(given), float(self.values[0])))
        except ValueError:
            return False
