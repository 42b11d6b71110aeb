"""The cheapest stage families that meet every need."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple

from unwaive.lists.match import Matcher
from unwaive.lists.waiver import Marker
from unwaive.matrix.stages import Stage
from unwaive.matrix.table import Matrix
from unwaive.selection.needs import Need

# Past this the best choice so far stands. The first one tried is the greedy one.
_MAX_STEPS = 20_000
# A stage without GPUs is cheap, but not free.
_GPUS_OF_CPU_STAGE = 0.001

_Alternatives = frozenset[str]  # families, of which any one meets a need


class Costs:
    """What it costs to run each family of stages."""

    def __init__(self, matrix: Matrix, matcher: Matcher) -> None:
        self._matrix = matrix
        self._matcher = matcher
        self.seconds = cache(self._seconds)
        self.rank = cache(self._rank)

    def gpu_seconds(self, family: str) -> float | None:
        seconds = self.seconds(family)
        if seconds is None:
            return None
        return seconds * self._first_shard(family).gpus

    def _rank(self, family: str) -> float:
        """A cost to compare families by. With no durations, each entry counts as a second."""
        stage = self._first_shard(family)
        seconds = self.seconds(family)
        if seconds is None:
            seconds = len(self._matrix.entries_of(stage))
        gpus = stage.gpus or _GPUS_OF_CPU_STAGE
        return seconds * gpus

    def order(self, family: str) -> tuple[int, float, str]:
        """Sorts first the family in which one test is cheapest."""
        return self._first_shard(family).gpus, self.rank(family), family

    def _seconds(self, family: str) -> float | None:
        """The seconds of all its entries: CI runs a stage whole, less what is waived there."""
        stage = self._first_shard(family)
        placements = self._matrix.entries_of(stage)
        durations = self._matrix.seconds_of(placements)
        if durations is None:
            return None
        platform = self._matrix.platform_of(stage)
        running = []
        for placement, seconds in zip(placements, durations, strict=True):
            waiver = self._matcher.deciding(placement.entry.test, platform.in_scope)
            if not waiver or waiver.marker != Marker.SKIP:
                running.append(seconds)
        return sum(running)

    def _first_shard(self, family: str) -> Stage:
        return self._matrix.families[family][0]


class _Choice(NamedTuple):
    """Some families, and what they cost together."""

    families: frozenset[str]
    cost: float


def cheapest(needs: Iterable[Need], costs: Costs, given: Collection[str]) -> set[str]:
    """The given families, and the cheapest others with which every need is met."""
    chosen = set(given)
    # A family runs on one platform, so each platform is a small problem of its own.
    by_platform: dict[str, set[_Alternatives]] = defaultdict(set)
    for need in needs:
        by_platform[need.platform].add(need.families)
        if len(need.families) == 1:
            chosen |= need.families
    for demands in by_platform.values():
        unmet = [families for families in demands if chosen.isdisjoint(families)]
        chosen |= _search(sorted(unmet, key=sorted), costs)
    return chosen


def _search(demands: list[_Alternatives], costs: Costs) -> frozenset[str]:
    """The cheapest families that include one of each demand, by branch and bound."""
    prices = {family: costs.rank(family) for families in demands for family in families}
    best: _Choice | None = None
    pending = [_Choice(frozenset(), cost=0)]
    steps = 0
    while pending and (steps < _MAX_STEPS or not best):
        steps += 1
        choice = pending.pop()
        if best and choice.cost >= best.cost:
            continue
        unmet = [families for families in demands if choice.families.isdisjoint(families)]
        narrowest = min(unmet, key=len, default=None)
        if not narrowest:
            best = choice
            continue
        # The cheapest goes on the stack last, so that it is tried first.
        for family in sorted(narrowest, key=lambda name: (-prices[name], name)):
            pending.append(_Choice(choice.families | {family}, choice.cost + prices[family]))
    return best.families if best else frozenset()
