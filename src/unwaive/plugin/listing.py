"""Runs the entries of a test list, in its order."""

from collections.abc import Callable, Sequence

import pytest

from unwaive.lists.match import Matcher
from unwaive.lists.waiver import Marker, Waiver
from unwaive.matrix.testlists import EVERYTHING, Entry
from unwaive.presets.general import Layout
from unwaive.util.words import join_truncated


class Listing:
    def __init__(
        self,
        entries: Sequence[Entry],
        layout: Layout,
        id_of: Callable[[pytest.Item], str],
        title: str,
    ) -> None:
        self._entries, self._layout, self._id_of, self._title = entries, layout, id_of, title
        self._unmatched: list[str] = []

    @pytest.hookimpl(trylast=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """One wrapper for each entry that needs one, unless the project has made them itself."""
        wrapper = self._layout.wrapper
        if not wrapper or metafunc.definition.name != wrapper.function:
            return
        if not any(wrapper.parameter in call.params for call in metafunc._calls):
            cases = list(
                dict.fromkeys(
                    entry.test for entry in self._entries if self._layout.is_wrapped(entry.test)
                )
            )
            metafunc.parametrize(wrapper.parameter, cases, ids=cases)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        if any(entry.test == EVERYTHING for entry in self._entries):
            return
        lines = [
            Waiver.skipping(entry.test, line=index) for index, entry in enumerate(self._entries)
        ]
        matcher = Matcher(lines, self._layout.rules)
        covering = {item: found for item in items if (found := matcher.covering(self._id_of(item)))}
        for item, found in covering.items():
            self._annotate(item, self._entries[found[0].line], config)
        matched = {line.test for found in covering.values() for line in found}
        self._unmatched = list(
            dict.fromkeys(entry.test for entry in self._entries if entry.test not in matched)
        )
        config.hook.pytest_deselected(items=[item for item in items if item not in covering])
        items[:] = sorted(covering, key=lambda item: min(line.line for line in covering[item]))

    def _annotate(self, item: pytest.Item, entry: Entry, config: pytest.Config) -> None:
        reason = entry.reason or f"marked so in {self._title}"
        if entry.marker in (Marker.SKIP, Marker.XFAIL):
            item.add_marker(
                (pytest.mark.skip if entry.marker == Marker.SKIP else pytest.mark.xfail)(
                    reason=reason
                )
            )
        if entry.minutes and hasattr(config.option, "timeout"):
            item.add_marker(pytest.mark.timeout(60 * entry.minutes), append=False)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._unmatched:
            terminalreporter.write_line(
                f"unwaive: {self._title} lists what was not collected: {join_truncated(self._unmatched, 20)}; "
                "`unwaive check` suggests corrections",
                yellow=True,
            )
