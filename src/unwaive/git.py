"""The git commands that the rest of the program needs."""

import os
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from unwaive.errors import UnwaiveError


@dataclass(frozen=True)
class Repository:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        top = cls(folder).ask("rev-parse", "--show-toplevel")
        return cls(Path(top).resolve()) if top else None

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        command = ["git", "-c", "core.quotePath=false", "--no-optional-locks", *arguments]
        try:
            done = subprocess.run(command, cwd=self.root, input=stdin, capture_output=True, check=False)
        except OSError as error:
            raise UnwaiveError(f"cannot run git in {self.root}: {error.strerror}; is git installed?") from None
        if done.returncode:
            raise UnwaiveError(f"git {arguments[0]} failed in {self.root}: {os.fsdecode(done.stderr).strip()}")
        return done.stdout

    def ask(self, *arguments: str) -> str | None:
        """The output of a command whose failure means "no"."""
        try:
            return os.fsdecode(self.run(*arguments)).strip()
        except UnwaiveError:
            return None

    def names(self, command: str, *arguments: str) -> list[str]:
        return [os.fsdecode(name) for name in self.run(command, "-z", *arguments).split(b"\0") if name]

    def head(self) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "HEAD")

    @cached_property
    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    @cached_property
    def ancestors(self) -> frozenset[str]:
        """HEAD and every commit behind it."""
        return frozenset((self.ask("rev-list", "HEAD") or "").split())
