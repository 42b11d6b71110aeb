"""How often does the proof rule free a broken test that is tried on each of 90 nights? Seeded."""

import random

from unwaive.proof.rule import required_passes
from unwaive.settings.schema import ProofSettings

NIGHTS = 90
TRIALS = 4000
SETTINGS = ProofSettings()
# Runs on record, the failure rate then, the failure rate now, and the most that may be freed.
CASES = {
    "fails 50%": (100, 0.5, 0.5, 0.00),
    "fails 20%": (100, 0.2, 0.2, 0.03),
    "fails 5%": (100, 0.05, 0.05, 0.04),
    "fails 20%, no history": (0, 0.2, 0.2, 0.07),
    "always failed, now 20%": (100, 1.0, 0.2, 0.15),
}


def is_freed(runs, then, now, rng):
    record = []
    while runs and all(record):
        record = [rng.random() >= then for _ in range(runs)]
    for _ in range(NIGHTS):
        needed = required_passes(record, SETTINGS).passes
        for streak in range(1, min(needed, SETTINGS.max_passes) + 1):
            record.append(rng.random() >= now)
            if not record[-1]:
                break
            if streak == needed:
                return True
    return False


def share_freed(title):
    rng = random.Random(1)
    return sum(is_freed(*CASES[title][:3], rng) for _ in range(TRIALS)) / TRIALS


if __name__ == "__main__":
    for title, (*_, target) in CASES.items():
        print(f"{title}: {share_freed(title):.1%} freed (target {target:.0%})")
    for title, record in {
        "no record": [],
        "100 straight failures": [False] * 100,
        "500 passes, then 20 straight failures": [True] * 500 + [False] * 20,
        "100 runs, every fifth failing": [True, True, True, True, False] * 20,
    }.items():
        print(f"passes asked after {title}: {required_passes(record, SETTINGS).passes}")
