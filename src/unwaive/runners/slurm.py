"""Runs pytest on a Slurm cluster. One allocation serves every round, so a sweep queues only once."""

import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from unwaive.runners.local import DETACHED, LocalProcess, LocalRunner
from unwaive.settings.schema import SlurmSettings
from unwaive.util.errors import NoMachine
from unwaive.util.words import format_duration

# The allocation lasts as long as this command, and the command until its input closes: so not even `kill -9` leaks one.
_HOLD = "echo job=$SLURM_JOB_ID; exec cat"
_SECONDS_TO_ANSWER = 60


@dataclass
class SlurmProcess:
    step: LocalProcess
    job: str
    log: Path

    def wait(self, seconds: float) -> int | None:
        return self.step.wait(seconds)

    def stop(self) -> None:
        self.step.stop()

    def check_machine(self) -> None:
        state = _ask("squeue", "--noheader", "--format=%T", f"--jobs={self.job}")
        if state != "RUNNING" or b" CANCELLED AT " in self.log.read_bytes()[-2000:]:
            raise NoMachine(
                f"Slurm job {self.job} was cancelled, pre-empted or out of time; sweep again to go on"
            )


class SlurmRunner:
    def __init__(
        self, settings: SlurmSettings, remaining: Callable[[], float], hidden: Collection[str] = ()
    ) -> None:
        self._settings, self._remaining = settings, remaining
        self._name = f"unwaive-{uuid.uuid4().hex[:12]}"
        self._local = LocalRunner(hidden)
        self._holder: subprocess.Popen[bytes] | None = None
        self._job = ""

    def start(
        self, command: Sequence[str], folder: Path, env: Mapping[str, str], log: Path
    ) -> SlurmProcess:
        self._job = self._job or self._allocate()
        step = [
            "srun",
            f"--jobid={self._job}",
            "--nodes=1",
            "--ntasks=1",
            "--export=ALL",
            *self._gpus(),
            *command,
        ]
        return SlurmProcess(self._local.start(step, folder, env, log), self._job, log)

    def close(self) -> None:
        if self._holder:
            with suppress(subprocess.TimeoutExpired):
                self._holder.communicate(timeout=2 if self._job else 0.01)
            _ask("scancel", f"--name={self._name}")
            self._holder.kill()
            self._holder.wait()
        self._local.close()

    def _gpus(self) -> list[str]:
        settings = self._settings
        kind = f"{settings.gpu_type}:" if settings.gpu_type else ""
        return [f"--gres=gpu:{kind}{settings.gpus or 1}"] if settings.gpus or kind else []

    def _allocate(self) -> str:
        settings = self._settings
        wishes = {
            "job-name": self._name,
            "partition": settings.partition,
            "constraint": settings.constraint,
        }
        flags = [f"--{name}={value}" for name, value in wishes.items() if value]
        with tempfile.NamedTemporaryFile() as log:
            command = ["salloc", *flags, *self._gpus(), *settings.options, "sh", "-c", _HOLD]
            try:
                self._holder = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=log, stderr=log, **DETACHED
                )
            except OSError as error:
                raise NoMachine(
                    f"cannot run salloc: {error.strerror}; sweep from a Slurm login node"
                ) from None
            deadline = time.monotonic() + settings.wait
            while True:
                has_ended = self._holder.poll() is not None
                said = Path(log.name).read_text(errors="replace")
                if job := next(
                    (line[4:] for line in said.split("\n")[:-1] if line.startswith("job=")), None
                ):
                    return job
                if has_ended:
                    raise NoMachine(
                        f"Slurm gave no job ({' '.join(said.split())}); check the platform's `slurm` settings"
                    )
                if time.monotonic() > deadline or self._remaining() <= 0:
                    limit = (
                        "the budget"
                        if self._remaining() <= 0
                        else f"`wait` ({format_duration(settings.wait)})"
                    )
                    raise NoMachine(
                        f"Slurm did not start the job within {limit}; raise it, or sweep again later"
                    )
                time.sleep(0.05)


def _ask(*command: str) -> str:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, timeout=_SECONDS_TO_ANSWER, check=False
        ).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""
