"""Ninety seeded days of a busy project, swept by unwaive and by two other rules."""

import argparse
import math
import statistics
import tempfile
from pathlib import Path

from busy import peers
from busy.product import Game
from busy.world import BUDGET, DAYS, make_tests

HOUR = 3600
# A later fix has too little time left to show how long its removal takes.
LAST_DAY_OF_FIXES = 60
COLUMNS = (
    "Rule",
    "Waivers removed",
    "Broken tests freed",
    "Median days from fix to removal",
    "Own passes for each mended test and platform",
    "Own GPU hours",
    "For each removal",
    "Hours added to CI",
)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--announced", type=float, default=0.7, help="the share of fixes that name their bug"
    )
    return parser.parse_args()


def days_freed(test, ledger):
    return [ledger.freed.get((test.number, platform), math.inf) for platform in test.platforms]


def row(title, tests, ledger):
    wrong = [test for test in tests if min(days_freed(test, ledger)) < test.mended]
    right = [test for test in tests if test not in wrong]
    removed = [test for test in right if max(days_freed(test, ledger)) < DAYS]
    mended_early = [test for test in right if test.mended <= LAST_DAY_OF_FIXES]
    days = statistics.median(max(days_freed(test, ledger)) - test.mended for test in mended_early)
    pairs = [(test.number, platform) for test in removed for platform in test.platforms]
    passes = [ledger.own_passes.get(pair, 0) for pair in pairs]
    hours = ledger.own_seconds / HOUR
    return [
        title,
        str(len(removed)),
        f"{len(wrong) / len(tests):.1%}",
        f"{days:g}" if days < math.inf else "never",
        f"{statistics.mean(passes):.1f}" if passes else "",
        f"{hours:,.0f}",
        f"{hours / len(removed):,.1f}" if removed else "",
        f"{ledger.ci_seconds / HOUR:,.0f}",
    ]


def main():
    arguments = parse_arguments()
    seed = arguments.seed
    tests = make_tests(seed, arguments.announced)
    with tempfile.TemporaryDirectory() as folder:
        ledgers = {"unwaive": Game(tests, seed, Path(folder)).play()}
    ledgers["The rule of 8c76bd3"] = peers.play_first_release(tests, seed)
    ledgers["PyTorch's"] = peers.play_pytorch(tests, seed, BUDGET)
    ledgers["PyTorch's, with no budget"] = peers.play_pytorch(tests, seed, math.inf)
    mended = sum(test.mended < DAYS for test in tests)
    print(f"{len(tests)} tests were waived, and {mended} of them mended.\n")
    rows = [row(title, tests, ledger) for title, ledger in ledgers.items()]
    for cells in (COLUMNS, ["---"] * len(COLUMNS), *rows):
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
