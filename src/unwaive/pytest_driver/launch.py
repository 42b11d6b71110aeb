"""One pytest process with the probe in it, watched until it ends or must be ended."""

import json
import os
import shlex
import shutil
import signal
import socket
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import psutil

from unwaive.pytest_driver.suite import Limits, Suite
from unwaive.pytest_driver.transcript import Mishap, Transcript, printable
from unwaive.results.outcome import Outcome, Run, Status
from unwaive.runners.base import Process, Runner
from unwaive.util.errors import NoMachine

Listener = Callable[[list[Outcome]], None]

PROBE = "unwaive_probe"
_COPIED_MODULES = ("probe", "unskip")
_POLL_SECONDS = 0.1
_SECONDS_TO_START = 300.0
_SECONDS_TO_EXIT = 2.0
_LOG_BYTES = 3000
_OUTPUT_BYTES = 300_000
_MAX_FLAGS_SHOWN = 200


class ProcessEnd(NamedTuple):
    """How a pytest process ended."""

    transcript: Transcript
    status: Status  # for whatever was running, or being collected, at the end
    cause: str
    exit_code: int | None = None  # None if we ended it
    log: str = ""  # the end of its output

    @property
    def mishap(self) -> Mishap:
        subject = "" if self.exit_code is None else "pytest "
        return Mishap(self.status, f"{subject}{self.cause}\n{self.log}")


class CommandResult(NamedTuple):
    """How a command other than pytest ended."""

    succeeded: bool
    output: str  # the end of it; after a failure, the cause comes first


class Launcher:
    """Starts processes through one runner.

    It owns a folder for the probe, the job and the events. The tests' machine must see it too.
    """

    def __init__(self, runner: Runner, runs_folder: Path, limits: Limits) -> None:
        self.limits = limits
        self._runner = runner
        self._folder = runs_folder / f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
        self._folder.mkdir(parents=True)
        for name in _COPIED_MODULES:
            source = Path(__file__).with_name(f"{name}.py")
            shutil.copyfile(source, self._folder / f"unwaive_{name}.py")

    def close(self) -> None:
        """Removes the folder, unless it holds results that the next sweep must recover."""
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
        """Runs `tests`, of those that `arguments` select; or with None, only collects."""
        run = replace(run, key=uuid.uuid4().hex)
        transcript = Transcript.begin(self._folder / f"{run.key}.jsonl", run)
        self._write_job(suite, tests, transcript)
        log = self._folder / "pytest.log"
        process = self._start(suite, arguments, log)
        try:
            end = self._watch(process, transcript, listener)
            suspects = transcript.running, transcript.collecting
        except NoMachine:
            transcript.forget()  # What a job says as it is killed is no evidence.
            raise
        finally:
            process.stop()
            listener(transcript.read())
        transcript.forget()
        if suspects != (transcript.running, transcript.collecting):
            transcript.running = transcript.collecting = None  # It moved on as we stopped it.
        return end._replace(log=_tail(log))

    def execute(
        self, command: Sequence[str], folder: Path, env: Mapping[str, str], seconds: float
    ) -> CommandResult:
        """Runs any other command, such as a build."""
        log = self._folder / "command.log"
        deadline = time.monotonic() + seconds
        process = self._runner.start(command, folder, env, log)
        try:
            while (code := process.wait(_POLL_SECONDS)) is None:
                if time.monotonic() > deadline or self.limits.remaining() <= 0:
                    return CommandResult(False, f"ran out of time\n{_tail(log)}".strip())
            if code:
                process.check_machine()
        finally:
            process.stop()
        if code:
            return CommandResult(False, f"{_how_it_ended(code)}\n{_tail(log)}".strip())
        return CommandResult(True, _tail(log, _OUTPUT_BYTES))

    def _write_job(self, suite: Suite, tests: Sequence[str] | None, transcript: Transcript) -> None:
        # The probe mixes the salt into the fingerprint of the environment.
        variables = sorted(suite.env.items())
        salt = [transcript.run.environment, suite.command[1:], suite.arguments, variables]
        job = {
            "root": _relative(suite.root, self._folder),
            "events": transcript.path.name,
            "tests": tests,
            "marks": {key: [mark.file, mark.span] for key, mark in suite.marks.items()},
            "flags": shlex.join(suite.arguments)[:_MAX_FLAGS_SHOWN],
            "salt": salt,
        }
        (self._folder / "job.json").write_text(json.dumps(job), encoding="utf-8")

    def _start(self, suite: Suite, arguments: Sequence[str], log: Path) -> Process:
        inherited = suite.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        folders = filter(None, [self._folder, *suite.pythonpath, inherited])
        env = {**suite.env, "PYTHONPATH": os.pathsep.join(map(str, folders))}
        if suite.changes_quickly:
            env["PYTHONDONTWRITEBYTECODE"] = "1"
        pytest = [word.replace("{probe_dir}", str(self._folder)) for word in suite.command]
        command = [*pytest, "-p", PROBE, *arguments, *suite.arguments]
        return self._runner.start(command, suite.root, env, log)

    def _watch(self, process: Process, transcript: Transcript, listener: Listener) -> ProcessEnd:
        """Passes outcomes on until the process ends, falls silent or runs out of budget."""
        while True:
            code = process.wait(_POLL_SECONDS)
            outcomes = transcript.read()
            allowed = self._allowed_silence(transcript)
            is_silent = time.monotonic() - transcript.last_heard > allowed
            ends_early = not transcript.finished and (code is not None or is_silent)
            if ends_early or any(outcome.status.is_failure for outcome in outcomes):
                process.check_machine()
            listener(outcomes)
            if code is not None:
                return ProcessEnd(transcript, Status.CRASHED, _how_it_ended(code), code)
            if self.limits.remaining() <= 0:
                return ProcessEnd(transcript, Status.STOPPED, "out of budget")
            if is_silent:
                return ProcessEnd(transcript, Status.TIMED_OUT, f"no result after {allowed:g} s")

    def _allowed_silence(self, transcript: Transcript) -> float:
        if transcript.finished:
            return _SECONDS_TO_EXIT
        if transcript.running:
            return self.limits.test
        if transcript.collecting or transcript.tests is not None:
            return self.limits.collection
        return max(self.limits.collection, _SECONDS_TO_START)


def recover(runs_folder: Path, listener: Listener) -> None:
    """Delivers the results that killed sweeps had not yet stored."""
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
