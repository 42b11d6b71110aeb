"""What can be bisected: commits in a scratch checkout, or a package's versions in a folder of their own."""

import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from packaging.version import InvalidVersion, Version

from unwaive.execution import launchers
from unwaive.execution.scratch import Scratch
from unwaive.execution.session import Session
from unwaive.util.errors import UnwaiveError


class Untestable(Exception):
    """The message says why."""


class RevisionSource(Protocol):
    noun: str

    def prepare(self, revision: str) -> Session: ...

    def describe(self, revision: str) -> str: ...


class Commits:
    noun = "commit"

    def __init__(self, session: Session, copy: Scratch) -> None:
        self._session, self._copy = session, copy
        self._built: str | None = None
        self._opened: str | None = None

    def between(self, good: str, bad: str) -> list[str]:
        if good == bad or not self._copy.git.is_ancestor(good, bad):
            raise UnwaiveError(
                f"the good end, {self.describe(good)}, must come before the bad one, {self.describe(bad)}"
            )
        return [good, *self._chain(good, bad)]

    def merged_by(self, commit: str) -> list[str]:
        """For a merge: its first parent, the commits that it brought, and itself."""
        parents = (self._copy.git.ask("rev-parse", f"{commit}^@") or "").split()
        if len(parents) < 2 or commit == self._opened:
            return []
        self._opened = commit
        return [parents[0], *self._chain(parents[0], parents[1]), commit]

    def _chain(self, good: str, bad: str) -> list[str]:
        return (
            self._copy.git.run("rev-list", "--first-parent", "--reverse", f"{good}..{bad}")
            .decode()
            .split()
        )

    def prepare(self, revision: str) -> Session:
        if self._built != revision:
            self._built = None
            self._copy.go_to(revision)
            if why := self._copy.build(self._session.launcher, self._session.platform):
                raise Untestable(why)
            self._built = revision
        return replace(self._session, project=self._copy.project)

    def describe(self, revision: str) -> str:
        return f"{revision[:7]} ({self._copy.git.ask('log', '-1', '--format=%s', revision)})"


class Versions:
    """Only the package itself changes. Its dependencies stay those that are installed."""

    noun = "version"

    def __init__(self, session: Session, package: str) -> None:
        if not re.fullmatch(r"\w[\w.-]*", package):
            raise UnwaiveError(
                f"--package takes a name alone, not {package!r}; give versions with --good and --bad"
            )
        self._session, self._package = session, package
        self._folder = tempfile.TemporaryDirectory(
            dir=session.project.state.folder(), ignore_cleanup_errors=True
        )
        command = launchers.pytest_command(session.project)
        self._python = command[:-2] if command[-2:] == ("-m", "pytest") else (sys.executable,)

    def close(self) -> None:
        self._folder.cleanup()

    def between(self, good: str, bad: str, stated: Sequence[str]) -> list[str]:
        try:
            first, last = Version(good), Version(bad)
            known = {
                Version(name)
                for name in stated or self._published(first.is_prerelease or last.is_prerelease)
            }
        except InvalidVersion as error:
            raise UnwaiveError(f"{error}; write a version like 0.6.9") from None
        if first == last:
            raise UnwaiveError("--good and --bad are the same version; give two")
        inner = sorted(
            (each for each in known if min(first, last) < each < max(first, last)),
            reverse=last < first,
        )
        return [good, *map(str, inner), bad]

    def prepare(self, revision: str) -> Session:
        target = Path(self._folder.name, revision)
        if not target.exists():
            is_done, said = self._pip(
                "install",
                "--quiet",
                "--no-deps",
                f"--target={target}",
                f"{self._package}=={revision}",
            )
            if not is_done:
                raise Untestable(f"pip {said}")
        return replace(self._session, packages=target)

    def describe(self, revision: str) -> str:
        return f"{self._package} {revision}"

    def _published(self, with_previews: bool) -> list[str]:
        _, said = self._pip("index", "versions", *["--pre"] * with_previews, self._package)
        if not (found := re.search(r"Available versions: (.*)", said)):
            raise UnwaiveError(
                f"pip cannot list the versions of {self._package}: {said}\nGive them with --versions."
            )
        return found[1].split(", ")

    def _pip(self, *arguments: str) -> tuple[bool, str]:
        project = self._session.project
        command = [*self._python, "-m", "pip", "--disable-pip-version-check", *arguments]
        return self._session.launcher.execute(
            command, project.root, project.settings.sweep.env, project.settings.build.timeout
        )
