"""How long tests take, as pytest-split recorded it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from unwaive import ids
from unwaive.lists.match import Rules
from unwaive.matrix.reading import read_json
from unwaive.matrix.testlists import EVERYTHING
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.tree import Tree


class Durations:
    """The seconds of each recorded test, and of each name that encloses some."""

    def __init__(self, recorded: Mapping[str, float], rules: Rules) -> None:
        self._rules = rules
        self._by_test: dict[str, float] = {}
        self._totals: dict[str, float] = defaultdict(float)
        for test, seconds in recorded.items():
            self._by_test[rules.canonical(test)] = seconds
            for name in (*ids.enclosing(test), EVERYTHING):
                self._totals[name] += seconds

    def recorded(self, name: str) -> float | None:
        """The seconds of this test, or else of all the tests within the name."""
        return self._by_test.get(self._rules.canonical(name), self._totals.get(name))

    def estimate(self, names: Iterable[str]) -> list[float] | None:
        """The seconds of each name, or None if there is no record at all.

        As pytest-split has it, a name with no record takes the mean.
        """
        records = [self.recorded(name) for name in names]
        known = [seconds for seconds in records if seconds is not None]
        sample = known or self._by_test.values()
        if not sample:
            return None
        mean = sum(sample) / len(sample)
        return [mean if seconds is None else seconds for seconds in records]


def read_durations(tree: Tree, path: Path) -> dict[str, float]:
    """Reads pytest-split's file. Real ones have junk keys and values, which are passed over."""
    data = tree.read(path)
    if not data or not data.strip():
        return {}
    table = read_json(data, path)
    if not isinstance(table, dict):
        raise UnwaiveError(
            f"{display_path(path)} must be one JSON object from test ids to seconds; write it anew"
        )
    return {test: value for test, value in table.items() if _is_duration(value)}


def _is_duration(value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return 0 <= value < math.inf
