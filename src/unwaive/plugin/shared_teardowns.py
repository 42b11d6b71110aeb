"""Notes a shared fixture's failed teardown on every test that passed with that fixture.

pytest blames only the test that happens to be running, and an XFAIL on that one hides even this.
"""

from collections import defaultdict
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, NamedTuple
from xml.etree import ElementTree

import pytest
from _pytest.junitxml import bin_xml_escape, xml_key

from unwaive.results import notes

_MAX_SUMMARY = 300
# The attribute of a report that carries the notes from an xdist worker to the report's writer.
_CARRIER = "unwaive_shared_teardowns"

Finalizer = Callable[[], object]


class _Call(NamedTuple):
    """A test that was called."""

    nodeid: str
    fixtures: list[str]


class _Instance(NamedTuple):
    """One set-up of a fixture."""

    name: str
    first_call: int  # how many tests had been called before it


def summary_of(error: BaseException) -> str:
    """The exception on one line."""
    try:
        message = str(error).strip().partition("\n")[0]
    except Exception:  # A test's exception may be broken, and that must not stop the run.
        message = ""
    summary = f"{type(error).__name__}: {message}".removesuffix(": ")
    return bin_xml_escape(summary[:_MAX_SUMMARY])


class SharedTeardowns:
    """The plugin that watches the finalizers of fixtures with a scope wider than one test."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._calls: list[_Call] = []
        # Both hold details by test id: those that no report has carried yet, and those that one has.
        self._unsent: dict[str, str] = {}
        self._received: dict[str, str] = {}
        # By test id: what writes its cases in the report.
        self._reporters: dict[str, set[Any]] = defaultdict(set)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, Any]:
        """No hook tells whose finalizer raised, so each is wrapped as the fixture adds it."""
        if request.scope == "function":
            return (yield)
        instance = _Instance(fixturedef.argname, first_call=len(self._calls))
        node = request.node
        add_to_node = node.addfinalizer
        request.addfinalizer = partial(self._add_watched, request.addfinalizer, instance)
        node.addfinalizer = partial(self._add_watched, add_to_node, instance)
        try:
            return (yield)
        finally:
            node.addfinalizer = add_to_node

    def _add_watched(
        self, add: Callable[[Finalizer], None], instance: _Instance, finalizer: Finalizer
    ) -> None:
        add(partial(self._finalize, instance, finalizer))

    def _finalize(self, instance: _Instance, finalizer: Finalizer) -> None:
        __tracebackhide__ = True
        try:
            finalizer()
        except (Exception, pytest.fail.Exception) as error:
            detail = f"teardown of {instance.name}: {summary_of(error)}"
            for call in self._calls[instance.first_call :]:
                if instance.name in call.fixtures:
                    self._unsent.setdefault(call.nodeid, detail)
            raise

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        if call.when == "call":
            # Only the request knows the fixtures that the test asked for as it ran.
            asker = getattr(item, "_request", None) or item
            self._calls.append(_Call(item.nodeid, getattr(asker, "fixturenames", [])))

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
