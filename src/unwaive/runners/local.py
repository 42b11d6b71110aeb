"""Runs pytest on this machine."""

import os
import shutil
import subprocess
import sys
import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unwaive.runners import reaper
from unwaive.util.errors import BrokenEnvironment

# A group of its own keeps Ctrl-C from reaching a test, and a test's signals from reaching us.
DETACHED: dict[str, Any]
if sys.platform == "win32":
    DETACHED = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    DETACHED = {"start_new_session": True}


@dataclass
class LocalProcess:
    process: subprocess.Popen[bytes]
    tag: str
    since: float

    def wait(self, seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        while self.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.004)
        return self.process.returncode

    def stop(self) -> None:
        reaper.reap(self.tag, self.since, self.process.pid)
        self.process.kill()
        self.wait(10)  # One that is stuck in a driver may never go.

    def check_machine(self) -> None:
        pass


class LocalRunner:
    def __init__(self, hidden: Collection[str] = ()) -> None:
        """The `hidden` variables are kept from all that it starts."""
        self._hidden = hidden
        self._tag = uuid.uuid4().hex
        self._guard: subprocess.Popen[bytes] | None = None

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """The whole environment of a command that is given `env`."""
        inherited = {name: value for name, value in os.environ.items() if name not in self._hidden}
        return {**inherited, **env, reaper.TAG: self._tag}

    def start(
        self, command: Sequence[str], folder: Path, env: Mapping[str, str], log: Path
    ) -> LocalProcess:
        since = time.time()
        self._guard = self._guard or subprocess.Popen(
            [sys.executable, "-P", reaper.__file__, self._tag, str(since)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            **DETACHED,
        )
        env = self.variables(env)
        program = shutil.which(command[0], path=env.get("PATH")) or command[0]
        try:
            with log.open("wb") as output:
                process = subprocess.Popen(
                    [Path(program).absolute() if Path(program).exists() else program, *command[1:]],
                    cwd=folder,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    **DETACHED,
                )
        except OSError as error:
            raise BrokenEnvironment(
                f"cannot start {command[0]}: {error.strerror}; "
                "correct `command` in the settings (for pytest, under [sweep])"
            ) from None
        return LocalProcess(process, self._tag, since)

    def close(self) -> None:
        if self._guard:
            self._guard.kill()
            self._guard.communicate()
