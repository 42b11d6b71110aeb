"""A clock that races while a test hangs, so that limits can be generous and yet pass at once."""

import time

SECONDS_PER_TICK = 10
# The source of a module for the project under test.
HANG = """
import time

def hang():
    for _ in range(60_000):
        with open({ticks!r}, "a") as ticks:
            ticks.write(".")
        time.sleep(0.01)
"""


def race_during_hangs(monkeypatch, folder):
    """Writes the module `hanging` there. Its `hang()` moves this process's clock forward."""
    ticks = folder / "ticks"
    ticks.touch()
    (folder / "hanging.py").write_text(HANG.format(ticks=str(ticks)))
    real_clock = time.monotonic

    def clock():
        return real_clock() + SECONDS_PER_TICK * ticks.stat().st_size

    monkeypatch.setattr(time, "monotonic", clock)
