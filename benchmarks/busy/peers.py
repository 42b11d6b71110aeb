"""Models of two other ways to sweep. Neither uses CI's runs, or runs a test among neighbours."""

import random
import subprocess
import types
from collections import defaultdict
from pathlib import Path

from unwaive.settings.schema import ProofSettings

from busy.world import BUDGET, DAYS, PLATFORMS, Ledger, Result

FIRST_RELEASE = "8c76bd3"
RERUNS = 50
PASSES = 150


def _waived_on(platform, day, tests, ledger):
    waived = (test for test in tests if test.waived <= day and platform in test.platforms)
    return [test for test in waived if (test.number, platform) not in ledger.freed]


def play_pytorch(tests, seed, budget):
    """Reruns each test 50 times a night, and frees it after 150 passes in a row."""
    rng = random.Random(seed)
    ledger = Ledger()
    streaks = defaultdict(int)
    last_night = defaultdict(lambda: -1)
    for day in range(DAYS):
        for platform in PLATFORMS:
            deadline = ledger.own_seconds + budget
            waived = _waived_on(platform, day, tests, ledger)
            for test in sorted(waived, key=lambda test: last_night[test.number, platform]):
                pair = test.number, platform
                for _ in range(RERUNS):
                    if ledger.own_seconds >= deadline:
                        break
                    result, seconds = test.run(day, rng, in_company=False)
                    ledger.spend(test, platform, day, result, seconds)
                    last_night[pair] = day
                    streaks[pair] = streaks[pair] + 1 if result is Result.PASS else 0
                    if streaks[pair] == PASSES:
                        ledger.freed[pair] = day
                        break
    return ledger


def _rule_of_first_release():
    command = ["git", "show", f"{FIRST_RELEASE}:src/unwaive/proof/rule.py"]
    source = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
    module = types.ModuleType("rule")
    exec(source.replace("unwaive.config.", "unwaive.settings."), module.__dict__)
    return lambda record: module.demand(record, ProofSettings()).passes


def play_first_release(tests, seed):
    """Its own rule, and its order: closed bugs first, and then rounds over all the rest.

    The new wheel ends every streak, so a proof must fit into one night.
    """
    demand = _rule_of_first_release()
    rng = random.Random(seed)
    ledger = Ledger()
    records = {(test.number, each): list(test.record) for test in tests for each in test.platforms}
    last_night = defaultdict(lambda: -1)

    def run_rounds(waiting, platform, day, deadline):
        streak = 0
        while waiting:
            streak += 1
            passed = []
            for test in waiting:
                if ledger.own_seconds >= deadline:
                    return
                pair = test.number, platform
                result, seconds = test.run(day, rng, in_company=False)
                ledger.spend(test, platform, day, result, seconds)
                last_night[pair] = day
                if result is not Result.KNOWN_NODE_FAULT:
                    records[pair].append(result is Result.PASS)
                if result is Result.PASS and streak >= demand(records[pair]):
                    ledger.freed[pair] = day
                elif result is Result.PASS:
                    passed.append(test)
            waiting = passed

    for day in range(DAYS):
        for platform in PLATFORMS:
            deadline = ledger.own_seconds + BUDGET
            waived = _waived_on(platform, day, tests, ledger)
            waived.sort(key=lambda test: last_night[test.number, platform])
            hinted = [test for test in waived if test.is_announced and day >= test.improved]
            run_rounds(hinted, platform, day, deadline)
            run_rounds([test for test in waived if test not in hinted], platform, day, deadline)
    return ledger
