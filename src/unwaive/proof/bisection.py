"""Finds the first bad revision when the test fails only sometimes.

A failure is certain, and a pass only makes "this is bad" less likely. With the failure rate unknown, the weight of each
possible culprit is the Beta integral of the failures and of the passes at or after it.
"""

import math
from collections.abc import Callable
from itertools import accumulate

# Runs the test at this index, up to that many times, stopping at a failure. Gives the passes and whether it failed;
# or None if the revision cannot be tested.
Attempt = Callable[[int, int], tuple[int, bool] | None]
RUNS_TO_REPRODUCE = 30
_MAX_RUNS = 5000
# Lower than life has them: higher odds save a few runs there, and cost accuracy where the test is flaky.
_ODDS_OF_ALWAYS_FAILING = 0.1


class NotBisectable(Exception):
    def __init__(self, end: int, problem: str) -> None:
        self.end, self.problem = end, problem


class CulpritSearch:
    """Index 0 is the good end, and the last the bad one."""

    def __init__(self, size: int, attempt: Attempt, confidence: float) -> None:
        self._attempt = attempt
        # The best guess is picked from many, so its own risk must be well within the whole.
        self._wanted = 1 - (1 - confidence) / 4
        self._passes = dict.fromkeys(range(size), 0)
        self._bad = size - 1
        self.failures = self.runs = self.visits = 0
        self.untestable: list[int] = []

    def first_bad(self) -> tuple[range, float]:
        """The candidates, which are several only beside untestable revisions, and how sure that is."""
        self._check_end(self._bad, RUNS_TO_REPRODUCE)
        if not self.failures:
            raise NotBisectable(self._bad, f"passed {RUNS_TO_REPRODUCE} times in a row")
        self._check_end(0, max(self._patience(), 3))
        while self._bad:
            weights = self._weights()
            best = max(weights, key=weights.__getitem__)
            if weights[best] >= self._wanted or self.runs > _MAX_RUNS:
                return range(
                    max((index for index in weights if index < best), default=-1) + 1, best + 1
                ), weights[best]
            shares = dict(zip(weights, accumulate(weights.values()), strict=True))
            del shares[self._bad]
            self._visit(min(shares, key=lambda index: abs(shares[index] - 0.55)), self._patience())
        raise NotBisectable(0, "fails too")

    @property
    def failure_rate(self) -> float:
        return self.failures / (
            self.failures + sum(n for index, n in self._passes.items() if index >= self._bad)
        )

    def _check_end(self, index: int, runs: int) -> None:
        self._visit(index, runs)
        if self.untestable:
            raise NotBisectable(index, "cannot be tested")

    def _visit(self, index: int, runs: int) -> None:
        self.visits += 1
        result = self._attempt(index, runs)
        if result is None:
            self.untestable.append(index)
            if index not in (0, self._bad):
                del self._passes[index]
            elif self.visits > 2:
                raise NotBisectable(index, "cannot be tested any more")
            return
        passes, failed = result
        self._passes[index] += passes
        self.failures += failed
        self.runs += passes + failed
        self._bad = index if failed else self._bad

    def _patience(self) -> int:
        """Changing revisions costs a build, so each gets enough runs to show a failure more often than not."""
        return (
            1
            if self.failure_rate > 0.7
            else math.ceil(math.log(0.4) / math.log1p(-self.failure_rate))
        )

    def _log_likelihood(self, passes: int) -> float:
        """Some breakages fail every time, and the rest at any rate."""
        flaky = (
            math.lgamma(passes + 1)
            + math.lgamma(self.failures + 1)
            - math.lgamma(passes + self.failures + 2)
        )
        return flaky if passes else math.log(_ODDS_OF_ALWAYS_FAILING + math.exp(flaky))

    def _weights(self) -> dict[int, float]:
        """By testable revision: the chance that it is the first bad one among those."""
        logs, passes = {}, 0
        for index in reversed(self._passes):
            passes += self._passes[index]
            if index <= self._bad:
                logs[index] = self._log_likelihood(passes)
        top, previous = max(logs.values()), -1
        weights = {}
        for index in sorted(logs):
            weights[index], previous = (index - previous) * math.exp(logs[index] - top), index
        total = sum(weights.values())
        return {index: weight / total for index, weight in weights.items()}
