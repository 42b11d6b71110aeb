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
_RATE_OF_UNSEEN_FLAKE = 0.05  # for a test whose waiver calls it flaky
_CAUTION = 0.25
_HALVINGS = 20


class RequiredPasses(NamedTuple):
    """What the rule asks of the present streak."""

    passes: int
    streak: int  # 1 for the first streak on record
    flakes: int  # failures that came between passes


class _Stretch(NamedTuple):
    """Passes in a row, or failures in a row."""

    passed: bool
    length: int


def required_passes(
    record: Sequence[bool], settings: ProofSettings, *, is_said_flaky: bool = False
) -> RequiredPasses:
    """The demand after a record of True for each pass and False for each failure, oldest first."""
    stretches = [_Stretch(passed, len(list(group))) for passed, group in groupby(record)]
    had_outage = any(not passed and length >= OUTAGE for passed, length in stretches)
    if stretches and stretches[-1].passed:
        stretches.pop()  # This is the streak that is being judged.
    if stretches and not stretches[0].passed:
        stretches.pop(0)  # Failures before the first pass are the breakage, and no flakes.
    earlier_streaks = [length for passed, length in stretches if passed]
    flakes = sum(length for passed, length in stretches if not passed and length < OUTAGE)
    rate = _rate_to_rule_out(flakes, sum(earlier_streaks), had_outage)
    if is_said_flaky and not flakes:
        rate = _RATE_OF_UNSEEN_FLAKE
    streak = len(earlier_streaks) + 1
    # The first pass is what opens a streak, so it is no evidence.
    needed = 1 + math.ceil(math.log(_risk(streak, settings)) / math.log1p(-rate))
    return RequiredPasses(max(needed, settings.min_passes), streak, flakes)


def rate_ruled_out(passes: int, streak: int, settings: ProofSettings) -> float:
    """The lowest failure rate that these passes rule out. Later streaks pay for earlier ones."""
    risk = 1 - settings.confidence if streak == 1 else _risk(streak, settings)
    return 1 - math.exp(math.log(risk) / passes)


def _rate_to_rule_out(flakes: int, passes: int, had_outage: bool) -> float:
    if flakes:
        return min(_cautious_rate(flakes, flakes + passes), _RATE_WITH_NO_RECORD)
    return _RATE_AFTER_OUTAGE if had_outage else _RATE_WITH_NO_RECORD


def _risk(streak: int, settings: ProofSettings) -> float:
    """This streak's share of the risk. The shares sum to the whole, however many there are."""
    return (1 - settings.confidence) / (streak * (streak + 1))


@lru_cache(maxsize=65536)
def _cautious_rate(failures: int, runs: int) -> float:
    """The lower Clopper-Pearson bound of a failure rate.

    That is the rate at which this many failures or more have the chance _CAUTION.
    """
    log_ways = [_log_choose(runs, fewer) for fewer in range(failures)]
    low = 0.0
    high = failures / runs
    for _ in range(_HALVINGS):
        rate = (low + high) / 2
        log_fail = math.log(rate)
        log_pass = math.log1p(-rate)
        chance_of_fewer = sum(
            math.exp(ways + fewer * log_fail + (runs - fewer) * log_pass)
            for fewer, ways in enumerate(log_ways)
        )
        if 1 - chance_of_fewer < _CAUTION:
            low = rate
        else:
            high = rate
    return low


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
