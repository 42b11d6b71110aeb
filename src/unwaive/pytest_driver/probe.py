"""Loaded into the project's own pytest with `-p`, it reports what happens, a JSON line at a time.

It takes its orders from `job.json` beside it. It is copied, not imported, and must work where
unwaive is not installed: so it uses only the standard library and pytest, and nothing newer than
Python 3.8 and pytest 7. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import platform
import re
import sys
import time
from pathlib import Path
from typing import Any

import pytest

_FOLDER = Path(__file__).parent
_JOB = json.loads((_FOLDER / "job.json").read_text(encoding="utf-8"))
_ROOT = (_FOLDER / _JOB["root"]).resolve()
_EVENTS = os.open(_FOLDER / _JOB["events"], os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0))
_SURROUNDINGS = importlib.import_module("unwaive_surroundings")
_TEARDOWNS = importlib.import_module("unwaive_teardowns")
_UNSKIPPER = None
if _JOB["marks"]:  # Before any test file is imported, as it must see their marks being made.
    _UNSKIPPER = importlib.import_module("unwaive_unskip").Unskipper(_ROOT, _JOB["marks"])

_MISSING_IMPORT = re.compile(
    r"(?:E\s+)?(?:ModuleNotFoundError: "
    r"|ImportError: .*(?:cannot open shared object|DLL load failed|not loaded))"
)
_ERROR_LINE = re.compile(r"^E\s+([\w.]+(?:Error|Exception).*|fixture .+ not found)", re.MULTILINE)
# To pytest, unittest's `setUp` is a part of the test itself.
_IN_SET_UP = re.compile(r"^[> ]+(?:async )?def (?:setUp|asyncSetUp)\(|: in setUp$", re.MULTILINE)
_SCORE_LABEL = "Evaluated accuracy"
_ABOUT_SCORES = re.compile(r"^.{0,200}(?:accuracy|Threshold|Task: ).{0,100}", re.MULTILINE)
_PHASES = {"collect": "collection: ", "setup": "set-up: ", "teardown": "teardown: "}
_MAX_SUMMARY = 300
_MAX_DETAIL = 4000
_MAX_SCORE_LINES = 200
# One test at a time, so that a crash has one owner.
_ONE_PROCESS = {"numprocesses": 0, "dist": "no", "distload": False, "tx": []}
# All of the tests, whatever the project's options say.
_EVERY_TEST = {
    "maxfail": 0,
    "usepdb": False,
    "lf": False,
    "stepwise": False,
    "stepwise_skip": False,
    "continue_on_collection_errors": True,
}

# Tests patch these, so the real ones are kept.
_write = os.write
_getpid = os.getpid
_now = time.time
_clock = time.perf_counter
_dumps = json.dumps
_PID = os.getpid()


def _emit(event: str, **fields: Any) -> None:
    if _getpid() == _PID:  # A test that forks must not report twice.
        line = _dumps({"event": event, "time": _now(), **fields})
        _write(_EVENTS, f"{line}\n".encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _fingerprint(facts: dict[str, str]) -> str:
    """A hash of Python, the machine's kind and GPU, and the installed packages."""
    packages = _SURROUNDINGS.installed_packages()
    gpu = [facts[key] for key in ("gpu", "driver") if key in facts]
    parts = sys.version, sys.platform, platform.machine(), packages, _JOB["salt"], *gpu
    return _digest(repr(parts).encode())


def _report_differing_copies() -> None:
    """Names each of the checkout's modules that is imported from elsewhere, and differs."""
    for name, own in _JOB["own_modules"].items():
        is_ours = own["is_sure"] or name in sys.modules
        if is_ours and (file := _SURROUNDINGS.differing_copy(name, _FOLDER / own["path"])):
            is_pinned = _SURROUNDINGS.is_from_release(name, own["pinned_release"])
            _emit("copy", module=name, file=file, is_pinned=is_pinned)


class Probe:
    """The hooks that choose the job's tests, and report on each."""

    def __init__(self) -> None:
        self.paths: dict[Path, str] = {}
        self.sources: dict[Path, str] = {}
        self.ids: dict[Any, str] = {}
        # Of the running test.
        self.reports: list[Any] = []
        self.failures: list[Any] = []
        self.subtests: list[Any] = []
        self.exit_status: int | None = None

    def id_of(self, node: Any) -> str:
        """The id from the job's root, whatever pytest's rootdir is."""
        if node.path not in self.paths:
            self.paths[node.path] = Path(os.path.relpath(node.path, _ROOT)).as_posix()
        _, colons, names = node.nodeid.partition("::")
        return f"{self.paths[node.path]}{colons}{names}"

    def source_of(self, path: Path) -> str:
        if path not in self.sources:
            self.sources[path] = _digest(path.read_bytes()) if path.is_file() else ""
        return self.sources[path]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        _emit("collecting", name=self.id_of(collector))
        outcome = yield
        if outcome.excinfo:
            return
        report = outcome.get_result()
        if report.passed:
            _emit("collecting", name=None)
        else:
            _emit("uncollected", name=self.id_of(collector), **_describe(report))

    def pytest_itemcollected(self, item: Any) -> None:
        self.ids[item] = self.id_of(item)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Any:
        # First, so that the project's own hooks see the tests as they would be without the marks.
        marked = _UNSKIPPER.lift(list(self.ids)) if _UNSKIPPER else {}
        outcome = yield
        if outcome.excinfo:
            return
        selected = {self.ids.setdefault(item, self.id_of(item)): item for item in items}
        if _JOB["tests"] is None:
            self.report_collection(selected, marked)
            items.clear()
        else:
            wanted = [test for test in _JOB["tests"] if test in selected]
            _emit("collected", tests=wanted, deselected=[], marked={})
            items[:] = [selected[test] for test in wanted]
            for test in selected.keys() & _JOB["xfail"]:
                selected[test].add_marker(pytest.mark.xfail(strict=False), append=False)

    def report_collection(self, selected: dict[str, Any], marked: dict[str, list[Any]]) -> None:
        deselected = [test for test in self.ids.values() if test not in selected]
        by_mark = {key: [self.ids[item] for item in items] for key, items in marked.items()}
        _emit("collected", tests=list(selected), deselected=deselected, marked=by_mark)
        _report_differing_copies()
        if _JOB["conditions"]:
            holds = importlib.import_module("unwaive_conditions").holds
            _emit("conditions", false=[each for each in _JOB["conditions"] if not holds(each)])

    def report_teardown(self, fixture: str, error: BaseException, users: list[Any]) -> None:
        message = f"{type(error).__name__}: {error}".partition("\n")[0][:_MAX_SUMMARY]
        detail = f"teardown: of the shared fixture {fixture}: {message}"
        _emit("teardown-failed", tests=[self.ids[item] for item in users], detail=detail)

    def pytest_collection_finish(self, session: Any) -> None:
        if any(collectors for _, collectors in getattr(session, "_notfound", ())):
            _emit("unmatched")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Any:
        self.reports = []
        self.failures = []
        self.subtests = []
        # If the project's options write a report of this run, `ingest` must not count it again.
        item.user_properties.append(("unwaive.sweep", "recorded"))
        _emit("started", test=self.ids[item], source=self.source_of(item.path))
        start = _clock()
        outcome = yield
        if outcome.excinfo:
            return
        duration = _clock() - start
        scores = [value for name, value in item.user_properties if name == "unwaive.scores"]
        measured = {"duration": duration, "scores": scores, "log": self.score_lines()}
        _emit("ended", test=self.ids[item], **measured, **self.result())

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Any:
        """Plugins that retry may never log the first attempt, but each makes a report of it."""
        outcome = yield
        if not outcome.excinfo and outcome.get_result().failed:
            self.failures.append(outcome.get_result())

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_subtest = hasattr(report, "context")
        if is_subtest:
            self.subtests.append(report)
        if report.failed or not is_subtest:
            self.reports.append(report)

    def score_lines(self) -> list[str]:
        """The lines of the running test's output that may hold an accuracy score."""
        sections = self.reports[-1].sections if self.reports else []
        output = "\n".join(text for _, text in sections)
        return _ABOUT_SCORES.findall(output)[-_MAX_SCORE_LINES:] if _SCORE_LABEL in output else []

    def result(self) -> dict[str, Any]:
        """The status and detail of the test that has just ended."""
        failed = [report for report in self.reports if report.failed]
        reruns = [report for report in self.reports if report.outcome not in ("passed", "skipped")]
        skipped = [report for report in self.reports if report.skipped]
        if failed:
            return _describe(failed[0])
        if first_attempts := self.failures or reruns:
            return _result("retried", _describe(first_attempts[0])["detail"])
        if skipped:
            return _describe(skipped[0])
        if self.subtests and not any(report.passed for report in self.subtests):
            result = _describe(self.subtests[0])
            return {**result, "detail": f"no subtest passed: {result['detail']}"}
        if any(report.when == "call" for report in self.reports):
            return _result("passed", "")
        return _result("blocked", "pytest did not call it; check the pytest arguments")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> Any:
        yield
        self.exit_status = int(session.exitstatus)

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self, config: Any) -> None:
        is_xdist_worker = hasattr(config, "workerinput")
        if not is_xdist_worker:
            _emit("finished", exit_status=self.exit_status)


def _result(status: str, detail: str, *, lacks_import: bool = False) -> dict[str, Any]:
    """`status` is a value of `results.outcome.Status`."""
    return {"status": status, "detail": detail, "lacks_import": lacks_import}


def _describe(report: Any) -> dict[str, Any]:
    """The result for a report that is not a pass."""
    if report.skipped and hasattr(report, "wasxfail"):
        return _result("xfailed", report.wasxfail)
    if report.skipped:
        reason = report.longreprtext
        if isinstance(report.longrepr, tuple):
            _, _, reason = report.longrepr
        return _result("skipped", re.sub("^Skipped:? ?", "", reason))
    summary = _summary(report)
    if _MISSING_IMPORT.match(summary):
        return _result("blocked", f"an import is missing ({summary})", lacks_import=True)
    when = "setup" if _IN_SET_UP.search(report.longreprtext) else report.when
    phase = _PHASES.get(when, "")
    detail = f"{phase}{summary}\n{report.longreprtext[-_MAX_DETAIL:]}"
    return _result("errored" if phase else "failed", detail)


def _summary(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    text = report.longreprtext
    errors = _ERROR_LINE.findall(text) or text.strip().splitlines() or [""]
    message: str = getattr(crash, "message", None) or errors[-1]
    return message.partition("\n")[0][:_MAX_SUMMARY]


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Any:
    overrides = _EVERY_TEST if _JOB["as_in_ci"] else {**_EVERY_TEST, **_ONE_PROCESS}
    for name, value in overrides.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)
    probe = Probe()
    config.pluginmanager.register(probe)
    config.pluginmanager.register(_TEARDOWNS.TeardownWatch(probe.report_teardown))
    yield


_FACTS = importlib.import_module("unwaive_own_machine").describe(with_gpu=True)
_emit("loaded", environment=f"{_fingerprint(_FACTS)} {_JOB['flags']}".strip(), machine=_FACTS)
