"""One pytest process with the probe in it, watched until it ends or must be ended."""

import json
import math
import os
import shlex
import shutil
import signal
import socket
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import psutil

from unwaive.pytest_driver.transcript import CollectionProblem, Transcript, printable
from unwaive.results.outcome import Outcome, Run, Status
from unwaive.runners.base import Process, Runner
from unwaive.util.errors import NoMachine

Listener = Callable[[list[Outcome]], None]

_PROBE = "unwaive_probe"
_POLL_SECONDS = 0.1
_SECONDS_TO_START = 300.0
_SECONDS_TO_EXIT = 2.0
_LOG_BYTES = 3000


@dataclass(frozen=True)
class Suite:
    """How to start one pytest. In `command`, `{probe_dir}` stands for the folder that must be on its PYTHONPATH."""

    root: Path
    command: tuple[str, ...]
    arguments: tuple[str, ...]
    env: Mapping[str, str]
    pythonpath: tuple[Path, ...] = ()
    # Python would take a file that changes within a second, and keeps its size, for the one that it compiled.
    changes_quickly: bool = False
    # The marks to lift, by their waivers' subjects: the file from `root`, and the span.
    marks: Mapping[str, tuple[str, tuple[int, int, int, int]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Limits:
    test: float
    collection: float
    deadline: float = math.inf  # on the monotonic clock
    # Set from another thread, it ends the run as the deadline would.
    interrupted: threading.Event = field(default_factory=threading.Event)

    def remaining(self) -> float:
        return 0 if self.interrupted.is_set() else self.deadline - time.monotonic()


class ProcessEnd(NamedTuple):
    transcript: Transcript
    # What to tell whoever was running, or being collected, at the end.
    blame: CollectionProblem


class Launcher:
    """Owns a folder for the probe, the job and the events. The tests' machine must see that folder too."""

    def __init__(self, runner: Runner, runs_folder: Path, limits: Limits) -> None:
        self.limits = limits
        self._runner = runner
        self._folder = runs_folder / f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
        self._folder.mkdir(parents=True)
        for name in ("probe", "unskip"):
            shutil.copyfile(
                Path(__file__).with_name(f"{name}.py"), self._folder / f"unwaive_{name}.py"
            )

    def close(self) -> None:
        self._runner.close()
        if not any(self._folder.glob("*.jsonl")):
            shutil.rmtree(self._folder, ignore_errors=True)

    def launch(
        self,
        suite: Suite,
        arguments: Sequence[str],
        tests: Sequence[str] | None,
        run: Run,
        listener: Listener,
    ) -> ProcessEnd:
        """Run `tests`, of those that `arguments` select; or with None, only collect."""
        run = replace(run, key=uuid.uuid4().hex)
        transcript = Transcript.begin(self._folder / f"{run.key}.jsonl", run)
        job = {
            "root": _relative(suite.root, self._folder),
            "events": transcript.path.name,
            "tests": tests,
            "marks": suite.marks,
            "flags": shlex.join(suite.arguments)[:200],
            "salt": [
                run.environment,
                suite.command[1:],
                suite.arguments,
                sorted(suite.env.items()),
            ],
        }
        (self._folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
        inherited = suite.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        pythonpath = os.pathsep.join(
            map(str, filter(None, [self._folder, *suite.pythonpath, inherited]))
        )
        command = [word.replace("{probe_dir}", str(self._folder)) for word in suite.command]
        log = self._folder / "pytest.log"
        process = self._runner.start(
            [*command, "-p", _PROBE, *arguments, *suite.arguments],
            suite.root,
            {**suite.env, "PYTHONPATH": pythonpath}
            | ({"PYTHONDONTWRITEBYTECODE": "1"} if suite.changes_quickly else {}),
            log,
        )
        try:
            status, what = self._watch(process, transcript, listener)
            suspect = transcript.running, transcript.collecting
        except NoMachine:
            transcript.forget()  # What a job says as it is killed is no evidence.
            raise
        finally:
            process.stop()
            listener(transcript.read())
        transcript.path.unlink()
        if suspect != (
            transcript.running,
            transcript.collecting,
        ):  # It moved on just as we stopped it.
            transcript.running = transcript.collecting = None
        return ProcessEnd(transcript, CollectionProblem(status, f"{what}\n{_tail(log)}"))

    def execute(
        self, command: Sequence[str], folder: Path, env: Mapping[str, str], seconds: float
    ) -> tuple[bool, str]:
        """Any other command: whether it succeeded, and the end of its output with the reason if it did not."""
        log, deadline = self._folder / "command.log", time.monotonic() + seconds
        process = self._runner.start(command, folder, env, log)
        try:
            while (code := process.wait(_POLL_SECONDS)) is None:
                if time.monotonic() > deadline or self.limits.remaining() <= 0:
                    return False, f"ran out of time\n{_tail(log)}".strip()
            if code:
                process.check_machine()
        finally:
            process.stop()
        return not code, f"{_how_it_ended(code)}\n{_tail(log)}".strip() if code else _tail(
            log, 100 * _LOG_BYTES
        )

    def _watch(
        self, process: Process, transcript: Transcript, listener: Listener
    ) -> tuple[Status, str]:
        while True:
            code = process.wait(_POLL_SECONDS)
            outcomes = transcript.read()
            is_silent = time.monotonic() - transcript.last_heard > self._allowed_silence(transcript)
            if (not transcript.finished and (code is not None or is_silent)) or any(
                o.status.is_failure for o in outcomes
            ):
                process.check_machine()
            listener(outcomes)
            if code is not None:
                return Status.CRASHED, f"pytest {_how_it_ended(code)}"
            if self.limits.remaining() <= 0:
                return Status.STOPPED, "out of budget"
            if is_silent:
                return Status.TIMED_OUT, f"no result after {self._allowed_silence(transcript):g} s"

    def _allowed_silence(self, transcript: Transcript) -> float:
        if transcript.finished:
            return _SECONDS_TO_EXIT
        if transcript.running:
            return self.limits.test
        if transcript.collecting or transcript.tests is not None:
            return self.limits.collection
        return max(self.limits.collection, _SECONDS_TO_START)


def recover(runs_folder: Path, listener: Listener) -> None:
    """Deliver the results that killed sweeps had not yet stored."""
    for folder in runs_folder.glob("*-*-*"):
        host, pid, _ = folder.name.rsplit("-", 2)
        for path in folder.glob("*.jsonl"):
            with suppress(OSError, ValueError):
                listener(Transcript.reopen(path).read())
        if host == socket.gethostname() and pid.isdigit() and not psutil.pid_exists(int(pid)):
            shutil.rmtree(folder, ignore_errors=True)


def _relative(path: Path, start: Path) -> str:
    """Relative where possible, as a container may see the project under another path."""
    try:
        return os.path.relpath(path, start.resolve())
    except ValueError:
        return str(path)


def _how_it_ended(code: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-code).name}"
    return f"exited with status {code}"


def _tail(log: Path, size: int = _LOG_BYTES) -> str:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(log.stat().st_size - size, 0))
        return printable(file.read().decode(errors="replace")).strip()
    return ""
