"""How many passes in a row prove that a test is fixed. `docs/proof.md` gives the reasoning."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from unwaive.settings.schema import ProofSettings

# This many failures in a row are one breakage, and say nothing about how flaky the test is.
OUTAGE = 5
_RATE_AFTER_OUTAGE = 0.35
_RATE_WITH_NO_RECORD = 0.25
_CAUTION = 0.25


class RequiredPasses(NamedTuple):
    passes: int
    streak: int  # 1 for the first streak on record
    flakes: int  # failures that came between passes


def required_passes(record: Sequence[bool], settings: ProofSettings) -> RequiredPasses:
    """`record` holds True for each pass and False for each failure, oldest first."""
    stretches = [(passed, len(list(group))) for passed, group in groupby(record)]
    if stretches and stretches[-1][0]:
        stretches.pop()
    had_outage = any(not passed and length >= OUTAGE for passed, length in stretches)
    if stretches and not stretches[0][0]:
        stretches.pop(0)
    streak = 1 + sum(passed for passed, _ in stretches)
    passes = sum(length for passed, length in stretches if passed)
    flakes = sum(length for passed, length in stretches if not passed and length < OUTAGE)
    if flakes:
        rate = min(_cautious_rate(flakes, flakes + passes), _RATE_WITH_NO_RECORD)
    else:
        rate = _RATE_AFTER_OUTAGE if had_outage else _RATE_WITH_NO_RECORD
    # The first pass is what opens a streak, so it is no evidence.
    needed = 1 + math.ceil(math.log(_risk(streak, settings)) / math.log1p(-rate))
    return RequiredPasses(max(needed, settings.min_passes), streak, flakes)


def rate_ruled_out(passes: int, streak: int, settings: ProofSettings) -> float:
    """The lowest failure rate that these passes rule out. Later streaks pay for the earlier ones."""
    risk = 1 - settings.confidence if streak == 1 else _risk(streak, settings)
    return 1 - math.exp(math.log(risk) / passes)


def _risk(streak: int, settings: ProofSettings) -> float:
    """These shares sum to the whole risk, however many streaks there are."""
    return (1 - settings.confidence) / (streak * (streak + 1))


@lru_cache(maxsize=65536)
def _cautious_rate(failures: int, runs: int) -> float:
    """The lower Clopper-Pearson bound: the rate at which this many failures or more have the chance _CAUTION."""
    logs = [
        math.lgamma(runs + 1) - math.lgamma(k + 1) - math.lgamma(runs - k + 1)
        for k in range(failures)
    ]
    low, high = 0.0, failures / runs
    for _ in range(20):
        rate = (low + high) / 2
        fail, succeed = math.log(rate), math.log1p(-rate)
        fewer = sum(math.exp(ways + k * fail + (runs - k) * succeed) for k, ways in enumerate(logs))
        low, high = (rate, high) if 1 - fewer < _CAUTION else (low, rate)
    return low
