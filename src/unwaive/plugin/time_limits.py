"""Keeps a test on probation from holding CI up, where pytest-timeout is installed."""

import faulthandler
import signal
from collections.abc import Generator, Mapping

import pytest

_STANDARD_ERROR = 2
_LAST_RESORT_FACTOR = 2


def limit_time(config: pytest.Config, seconds_of: Mapping[pytest.Item, int]) -> None:
    """Gives each item its limit, unless the project's own is shorter."""
    # Only a signal fails just the test, which the XFAIL then excuses. A thread ends all of pytest.
    if not (seconds_of and hasattr(config.option, "timeout") and hasattr(signal, "SIGALRM")):
        return
    limits = {
        item: min(_own_limit(item) or seconds, seconds) for item, seconds in seconds_of.items()
    }
    for item, seconds in limits.items():
        item.add_marker(pytest.mark.timeout(seconds, method="signal"), append=False)
    if (config.option.timeout_method or config.getini("timeout_method")) == "thread":
        config.pluginmanager.register(LastResort(limits))


def _own_limit(item: pytest.Item) -> float:
    """0 if there is none."""
    config = item.config
    mark = item.get_closest_marker("timeout")
    of_mark = mark and next(iter(mark.args), mark.kwargs.get("timeout"))
    return float(of_mark or config.option.timeout or config.getini("timeout") or 0)


class LastResort:
    """A project chooses threads because its tests hang in native code, where no signal is heard."""

    def __init__(self, limits: Mapping[pytest.Item, float]) -> None:
        self._limits = limits

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if item not in self._limits:
            return (yield)
        seconds = _LAST_RESORT_FACTOR * self._limits[item]
        faulthandler.dump_traceback_later(seconds, exit=True, file=_STANDARD_ERROR)
        try:
            return (yield)
        finally:
            faulthandler.cancel_dump_traceback_later()
