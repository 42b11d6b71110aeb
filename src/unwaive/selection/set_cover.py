"""The cheapest stage families that meet every need."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

from unwaive.lists.match import Matcher
from unwaive.lists.waiver import Marker
from unwaive.matrix.table import Matrix
from unwaive.selection.needs import Need

# Past this the best choice so far stands. The first one tried is the greedy one.
_MAX_STEPS = 20_000


class Costs:
    def __init__(self, matrix: Matrix, matcher: Matcher) -> None:
        self._matrix, self._matcher = matrix, matcher
        self.seconds = cache(self._seconds)

    def _seconds(self, family: str) -> float | None:
        """CI runs a stage whole, less what is waived there."""
        matrix = self._matrix
        stage = matrix.families[family][0]
        entries, in_scope = matrix.entries_of(stage), matrix.platform_of(stage).in_scope
        taken = matrix.seconds_of(entries)
        if taken is None:
            return None
        waivers = (self._matcher.deciding(each.entry.test, in_scope) for each in entries)
        return sum(
            each
            for each, waiver in zip(taken, waivers, strict=True)
            if not waiver or waiver.marker != Marker.SKIP
        )

    def gpu_seconds(self, family: str) -> float | None:
        seconds = self.seconds(family)
        return None if seconds is None else seconds * self._matrix.families[family][0].gpus

    def rank(self, family: str) -> float:
        """With no durations, each entry counts as a second. A stage without GPUs is cheap, but not free."""
        stage, seconds = self._matrix.families[family][0], self.seconds(family)
        return (len(self._matrix.entries_of(stage)) if seconds is None else seconds) * (
            stage.gpus or 0.001
        )


def cheapest(needs: Iterable[Need], costs: Costs, given: Collection[str]) -> set[str]:
    choices = defaultdict(set)
    for need in needs:
        choices[need.platform].add(need.families)
    chosen = {
        *given,
        *(
            family
            for each in choices.values()
            for only in each
            if len(only) == 1
            for family in only
        ),
    }
    for options in choices.values():
        chosen |= _search(
            sorted((each for each in options if chosen.isdisjoint(each)), key=sorted), costs
        )
    return chosen


def _search(options: list[frozenset[str]], costs: Costs) -> frozenset[str]:
    prices = {family: costs.rank(family) for each in options for family in each}
    best: tuple[float, frozenset[str]] | None = None
    pending: list[tuple[float, frozenset[str]]] = [(0, frozenset())]
    steps = 0
    while pending and (steps < _MAX_STEPS or not best):
        steps += 1
        cost, taken = pending.pop()
        if best and cost >= best[0]:
            continue
        if unmet := min(
            (each for each in options if taken.isdisjoint(each)), key=len, default=None
        ):
            pending += [
                (cost + prices[f], taken | {f})
                for f in sorted(unmet, key=lambda f: (-prices[f], f))
            ]
        else:
            best = cost, taken
    return best[1] if best else frozenset()
