"""Loaded into the project's own pytest with `-p`. It reads `job.json` beside it and reports a JSON line at a time.

It is copied, not imported, and must work where unwaive is not installed: nothing but the standard library and pytest,
and nothing newer than Python 3.8 and pytest 7. PYTEST_DONT_REWRITE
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

_JOB = json.loads(Path(__file__).with_name("job.json").read_text(encoding="utf-8"))
_ROOT = Path(__file__).parent.joinpath(_JOB["root"]).resolve()
_EVENTS = os.open(
    Path(__file__).with_name(_JOB["events"]), os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
)
_UNSKIPPER = (
    importlib.import_module("unwaive_unskip").Unskipper(_ROOT, _JOB["marks"])
    if _JOB["marks"]
    else None
)
_MISSING_IMPORT = re.compile(
    r"^(?:E\s+)?(ModuleNotFoundError: .*|ImportError: .*(?:cannot open shared object|DLL load failed|not loaded).*)",
    re.M,
)
_ABOUT_SCORES = re.compile(r"^.{0,200}(?:accuracy|Threshold|Task: ).{0,100}", re.M)
_MAX_DETAIL = 4000
# Tests patch these, and a test that forks must not report twice.
_write, _now, _clock, _getpid, _dumps, _PID = (
    os.write,
    time.time,
    time.perf_counter,
    os.getpid,
    json.dumps,
    os.getpid(),
)


def _emit(event: str, **fields: Any) -> None:
    if _getpid() == _PID:
        _write(_EVENTS, (_dumps({"event": event, "time": _now(), **fields}) + "\n").encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _environment() -> str:
    """Python, the machine's kind and the installed packages. One installed from a folder is code: git tracks that."""
    packages = set()
    for folder in filter(os.path.isdir, sys.path):
        for info in Path(folder).glob("*.dist-info"):
            origin = info / "direct_url.json"
            is_editable = origin.is_file() and b'"editable"' in origin.read_bytes()
            packages.add(info.name.partition("-")[0] if is_editable else info.name)
    return _digest(
        repr(
            (sys.version, sys.platform, platform.machine(), sorted(packages), _JOB["salt"])
        ).encode()
    )


class Probe:
    def __init__(self) -> None:
        self.paths: dict[Path, str] = {}
        self.sources: dict[Path, str] = {}
        self.ids: dict[Any, str] = {}
        self.reports: list[Any] = []
        self.failures: list[Any] = []

    def id_of(self, node: Any) -> str:
        if node.path not in self.paths:
            self.paths[node.path] = Path(os.path.relpath(node.path, _ROOT)).as_posix()
        _, colons, names = node.nodeid.partition("::")
        return f"{self.paths[node.path]}{colons}{names}"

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
            status, detail = _describe(report)
            _emit("uncollected", name=self.id_of(collector), status=status, detail=detail)

    def pytest_itemcollected(self, item: Any) -> None:
        self.ids[item] = self.id_of(item)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Any:
        outcome = yield
        if outcome.excinfo:
            return
        marked = _UNSKIPPER.lift(list(self.ids)) if _UNSKIPPER else {}
        selected = {self.ids.setdefault(item, self.id_of(item)): item for item in items}
        if _JOB["tests"] is None:
            deselected = [test for test in self.ids.values() if test not in selected]
            names = {
                subject: [self.ids[item] for item in group] for subject, group in marked.items()
            }
            _emit("collected", tests=list(selected), deselected=deselected, marked=names)
        items[:] = [selected[test] for test in _JOB["tests"] or () if test in selected]
        if _JOB["tests"] is not None:
            _emit("collected", tests=[self.ids[item] for item in items], deselected=[], marked={})

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Any:
        self.reports, self.failures = [], []
        if item.path not in self.sources:
            self.sources[item.path] = _digest(item.path.read_bytes()) if item.path.is_file() else ""
        _emit("started", test=self.ids[item], source=self.sources[item.path])
        start = _clock()
        outcome = yield
        if not outcome.excinfo:
            status, detail = self.judge()
            scores = [value for name, value in item.user_properties if name == "unwaive.scores"]
            output = "\n".join(text for report in self.reports[-1:] for _, text in report.sections)
            log = _ABOUT_SCORES.findall(output)[-200:] if "Evaluated accuracy" in output else []
            _emit(
                "ended",
                status=status,
                detail=detail,
                duration=_clock() - start,
                scores=scores,
                log=log,
            )

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Any:
        """Plugins that retry may never log the first attempt, but each makes a report of it."""
        outcome = yield
        if not outcome.excinfo and outcome.get_result().failed:
            self.failures.append(outcome.get_result())

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_subtest = hasattr(report, "context")
        if report.failed or not is_subtest:
            self.reports.append(report)

    def judge(self) -> tuple[str, str]:
        for report in self.reports:
            if report.failed:
                return _describe(report)
        retried = self.failures or [
            report for report in self.reports if report.outcome not in ("passed", "skipped")
        ]
        if retried:
            return "retried", _describe(retried[0])[1]
        for report in self.reports:
            if report.skipped:
                return _describe(report)
        if any(report.when == "call" for report in self.reports):
            return "passed", ""
        return "blocked", "pytest did not call it; check the pytest arguments"

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        _emit("finished")


def _describe(report: Any) -> tuple[str, str]:
    if report.skipped and hasattr(report, "wasxfail"):
        return "xfailed", report.wasxfail
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
        return "skipped", re.sub("^Skipped:? ?", "", reason)
    text = report.longreprtext
    errors = (
        re.findall(r"^E\s+([\w.]+(?:Error|Exception).*)", text, re.M)
        or text.strip().splitlines()
        or [""]
    )
    crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", None)
    summary = (crash or errors[-1]).partition("\n")[0][:300]
    if _MISSING_IMPORT.match(summary):
        return "blocked", f"an import is missing ({summary})"
    phase = {"collect": "collection: ", "setup": "set-up: ", "teardown": "teardown: "}.get(
        report.when, ""
    )
    return "errored" if phase else "failed", f"{phase}{summary}\n{text[-_MAX_DETAIL:]}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Any:
    """One test at a time, so that a crash has one owner; and all of them, whatever the project's options say."""
    overrides = {
        "numprocesses": 0,
        "dist": "no",
        "distload": False,
        "tx": [],
        "maxfail": 0,
        "usepdb": False,
    }
    overrides.update(
        lf=False, stepwise=False, stepwise_skip=False, continue_on_collection_errors=True
    )
    for name, value in overrides.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)
    config.pluginmanager.register(Probe())
    yield


_emit(
    "loaded",
    environment=f"{_environment()} {_JOB['flags']}".strip(),
    system=sys.platform,
    python=sys.version_info[:2],
)
