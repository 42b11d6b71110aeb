"""The one runner interface. A runner only starts and stops a command; the probe's file tells the rest."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol


class Process(Protocol):
    def wait(self, seconds: float) -> int | None:
        """The exit status, or None if it is still running after that long."""

    def stop(self) -> None:
        """End it and everything that it started."""

    def check_machine(self) -> None:
        """After a failure: raises NoMachine if the machine was taken away."""


class Runner(Protocol):
    def start(
        self, command: Sequence[str], folder: Path, env: Mapping[str, str], log: Path
    ) -> Process:
        """`env` is laid over this process's own variables."""

    def close(self) -> None: ...
