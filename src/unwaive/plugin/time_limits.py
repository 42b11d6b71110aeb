"""Keeps a test on probation from holding CI up, where pytest-timeout is installed."""

import faulthandler
import math
import signal
import sys
from collections.abc import Generator, Mapping

import pytest

_STANDARD_ERROR = 2
_LAST_RESORT_FACTOR = 2
_SECONDS_FOR_SHARED_FIXTURES = 1800


def limit_time(config: pytest.Config, seconds_of: Mapping[pytest.Item, int]) -> None:
    """Gives each item its limit, unless the project's own is shorter."""
    # Only a signal fails just the test, which the XFAIL then excuses. A thread ends all of pytest.
    if not (seconds_of and hasattr(config.option, "timeout") and hasattr(signal, "SIGALRM")):
        return
    own_limits = {item: _own_limit(item) for item in seconds_of}
    limits = {item: min(own or math.inf, seconds_of[item]) for item, own in own_limits.items()}
    for item, seconds in limits.items():
        item.add_marker(pytest.mark.timeout(seconds, method="signal"), append=False)
    config.pluginmanager.register(TimeKeeping(config, limits, own_limits))


def _own_limit(item: pytest.Item) -> float:
    """0 if there is none."""
    config = item.config
    mark = item.get_closest_marker("timeout")
    of_mark = mark and next(iter(mark.args), mark.kwargs.get("timeout"))
    return float(of_mark or config.option.timeout or config.getini("timeout") or 0)


class TimeKeeping:
    """Adjusts pytest-timeout's clock while a test on probation runs."""

    def __init__(
        self,
        config: pytest.Config,
        limits: Mapping[pytest.Item, float],
        own_limits: Mapping[pytest.Item, float],
    ) -> None:
        self._limits = limits
        self._own_limits = own_limits
        self._item: pytest.Item | None = None
        self._wants_threads = (
            config.option.timeout_method or config.getini("timeout_method")
        ) == "thread"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        if item not in self._limits:
            return (yield)
        self._item = item
        self._set_last_resort(self._limits[item])
        try:
            return (yield)
        finally:
            self._item = None
            if self._wants_threads:
                faulthandler.cancel_dump_traceback_later()

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[object]"
    ) -> Generator[None, object, object]:
        """A shared fixture is not on probation. Cut short, it would fail all its other users."""
        if not self._item or fixturedef.scope == "function":
            return (yield)
        left = self._set_clock(self._seconds_for_shared(self._item))
        try:
            return (yield)
        finally:
            self._set_clock(left)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        """The last user of a shared fixture tears it down."""
        if self._item:
            self._set_clock(self._seconds_for_shared(self._item))

    def _seconds_for_shared(self, item: pytest.Item) -> float:
        return self._own_limits[item] or max(_SECONDS_FOR_SHARED_FIXTURES, self._limits[item])

    def _set_clock(self, seconds: float) -> float:
        """Gives what was left on it. A clock that pytest-timeout has stopped stays so."""
        if sys.platform == "win32" or signal.getsignal(signal.SIGALRM) in (signal.SIG_DFL, None):
            return 0
        self._set_last_resort(seconds)
        left, _interval = signal.setitimer(signal.ITIMER_REAL, seconds)
        return left

    def _set_last_resort(self, seconds: float) -> None:
        """A project chooses threads because its tests hang where no signal is heard."""
        if self._wants_threads and seconds:
            patience = _LAST_RESORT_FACTOR * seconds
            faulthandler.dump_traceback_later(patience, exit=True, file=_STANDARD_ERROR)
