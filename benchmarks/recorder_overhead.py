"""What recording adds to a project's own run.

Usage: python recorder_overhead.py CHECKOUT, which is set up as for selection_faults.py.
"""

import sys
from functools import partial
from pathlib import Path

from selection_faults import COVERAGE_PY, PLUGIN
from timing import BARE, PYTEST, best_of, seconds, show


def main(checkout):
    env = BARE | {"PYTHONPATH": "src", "COVERAGE_FILE": ".git/lines"}
    env.pop("PYTHONDONTWRITEBYTECODE", None)

    def run(*flags):
        return partial(seconds, [*PYTEST, *flags], Path(checkout), env)

    times = best_of(5, plain=run(), recorder=run(*PLUGIN, "--unwaive-coverage=.git/functions"))
    times |= best_of(1, coverage_py=run(*COVERAGE_PY))
    show(times, "plain")


if __name__ == "__main__":
    main(*sys.argv[1:])
