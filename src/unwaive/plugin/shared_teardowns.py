"""Notes a shared fixture's failed teardown on every test that passed with that fixture."""

from collections import defaultdict
from typing import Any
from xml.etree import ElementTree

import pytest
from _pytest.junitxml import bin_xml_escape, xml_key

from unwaive.pytest_driver.teardowns import TeardownWatch
from unwaive.results import notes

_MAX_SUMMARY = 300
# The attribute of a report that carries the notes from an xdist worker to the report's writer.
_CARRIER = "unwaive_shared_teardowns"


def summary_of(error: BaseException) -> str:
    """The exception on one line."""
    try:
        message = str(error).strip().partition("\n")[0]
    except Exception:  # A test's exception may be broken, and that must not stop the run.
        message = ""
    summary = f"{type(error).__name__}: {message}".removesuffix(": ")
    return bin_xml_escape(summary[:_MAX_SUMMARY])


class SharedTeardowns:
    """The plugin that carries such failures to the JUnit report, from xdist's workers too."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        config.pluginmanager.register(TeardownWatch(self._note))
        # Details by test id: those that no report has carried yet, and those that one has.
        self._unsent: dict[str, str] = {}
        self._received: dict[str, str] = {}
        # By test id: what writes its cases in the report.
        self._reporters: dict[str, set[Any]] = defaultdict(set)

    def _note(self, fixture: str, error: BaseException, users: list[pytest.Item]) -> None:
        detail = f"teardown of {fixture}: {summary_of(error)}"
        for item in users:
            self._unsent.setdefault(item.nodeid, detail)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._unsent:
            setattr(report, _CARRIER, self._unsent)
            self._unsent = {}
        if xml := self._config.stash.get(xml_key, None):
            self._received.update(getattr(report, _CARRIER, {}))
            if report.when == "call" and report.passed:
                self._reporters[report.nodeid].add(xml.node_reporter(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """Adds the notes to the cases' elements, which pytest has made but not yet written."""
        for nodeid, detail in self._received.items():
            for reporter in self._reporters[nodeid]:
                _add_property(reporter.to_xml(), notes.SHARED_TEARDOWN, detail)


def _add_property(case: ElementTree.Element, name: str, value: str) -> None:
    properties = case.find("properties")
    if properties is None:
        properties = ElementTree.Element("properties")
        case.insert(0, properties)
    ElementTree.SubElement(properties, "property", name=name, value=value)
