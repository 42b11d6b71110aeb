"""Writes the coverage record of a pytest run."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from unwaive.lists.match import Rules
from unwaive.plugin.nodes import Node, PathOf, id_after_path
from unwaive.recorder.recorder import Recorder
from unwaive.results.coverage import OUTSIDE_TESTS, START_BYTES, CoverageRecord, is_record
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import count

_WORKERS_RECORD = "unwaive_coverage"


class Covering:
    """The plugin that tells the recorder where each test starts and ends."""

    def __init__(self, recorder: Recorder, target: Path, path_of: PathOf, rules: Rules) -> None:
        _require_writable(target)
        self._recorder = recorder
        self._target = target
        self._path_of = path_of
        self._rules = rules
        # All that pytest has met within files, but the classes whose tests are among them.
        self._known: set[str] = set()
        self._paths: dict[Path, str] = {}
        self._running = OUTSIDE_TESTS
        self._summary = ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        # xdist's workers record for themselves, and are started before this.
        if not session.config.pluginmanager.has_plugin("dsession"):
            self._recorder.follow_children()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A run of only some tests still shows which others their file has."""
        report = yield
        is_in_file = any(isinstance(node, pytest.File) for node in collector.listchain())
        if is_in_file and report.passed:
            self._known.discard(self._id_of(collector))
            self._known.update(map(self._id_of, report.result))
        elif is_in_file:
            self._known.add(self._id_of(collector))
        return report

    def pytest_collection_finish(self) -> None:
        self._recorder.credit(OUTSIDE_TESTS)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._running = self._id_of(item)
        try:
            return (yield)
        except BaseException:
            self._recorder.doubtful.add(self._running)
            raise
        finally:
            self._recorder.credit(self._running)
            self._running = OUTSIDE_TESTS

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            return (yield)
        with self._recorder.setting_up(self._running):
            return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """A test that fails or skips has stopped short of some of its code."""
        if not report.passed and self._running != OUTSIDE_TESTS:
            self._recorder.doubtful.add(self._running)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """A worker that crashed has left nothing, so its tests stay unrecorded."""
        if data := getattr(node, "workeroutput", {}).get(_WORKERS_RECORD):
            record = CoverageRecord(data, "a worker's record")
            self._recorder.builder.add_record(record)
            self._recorder.digests |= record.index.digests
            self._recorder.doubtful.update(record.index.doubtful)
            self._known.update(record.index.unrecorded)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        recorder = self._recorder
        recorder.credit(OUTSIDE_TESTS, is_last=True)
        recorder.stop()
        tests = set(recorder.builder.contexts) - {OUTSIDE_TESTS}
        record = recorder.builder.build(
            display_path(self._target),
            doubtful=sorted(recorder.doubtful & tests),
            unrecorded=sorted(self._known - tests),
            digests=recorder.digests,
        )
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput[_WORKERS_RECORD] = record.data
            return
        self._target.write_bytes(record.data)
        place = display_path(self._target)
        self._summary = f"unwaive: the coverage of {count(len(tests), 'test')} is in {place}"

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.write_line(self._summary)

    def _id_of(self, node: Node) -> str:
        if node.path not in self._paths:
            self._paths[node.path] = self._path_of(node)
        return self._rules.canonical(self._paths[node.path] + id_after_path(node))


def _require_writable(target: Path) -> None:
    """Better to fail now than after the run."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("a+b") as file:
            file.seek(0)
            start = file.read(START_BYTES)
    except OSError as error:
        raise UnwaiveError(f"cannot write {target}: {error.strerror}; give another file") from None
    if start and not is_record(start):
        raise UnwaiveError(f"{target} is no coverage record, and would be lost; give another file")
