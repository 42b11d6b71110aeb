"""A checkout of the project that can be changed and thrown away."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from unwaive.execution import launchers
from unwaive.project.project import Project
from unwaive.pytest_driver.launch import Launcher
from unwaive.util.git import Repository

TRAILER = "Made-by: unwaive"
_NOBODY = {"name": "unwaive", "email": "unwaive@example.invalid"}


@dataclass
class Scratch:
    """It borrows the repository's objects, but not its settings: so it has no remotes, hooks or credentials."""

    source: Project
    top: Path

    @property
    def project(self) -> Project:
        return self.source.moved_to(self.top)

    @property
    def git(self) -> Repository:
        return Repository(self.top)

    def go_to(self, commit: str) -> None:
        """Ignored files stay, so that a build can go on from the last one."""
        self.git.run("checkout", "--quiet", "--force", "--detach", commit)
        self.git.run("clean", "-ffdq")

    def commit(self, message: str, only: Path | None = None) -> str:
        message = f"{message.strip()}\n\n{TRAILER}\n"
        self.git.run("add", "--all", *([f":(literal){only}"] if only else []))
        self.git.run(
            "commit",
            "--quiet",
            "--no-verify",
            "--no-gpg-sign",
            "--cleanup=whitespace",
            "--file=-",
            stdin=message.encode(),
        )
        return self.git.commit_of("HEAD")

    def hand_over(self, branch: str) -> None:
        """Makes HEAD a branch of the user's repository."""
        self.source.repository.fetch(str(self.top), f"+HEAD:refs/heads/{branch}")

    def build(self, launcher: Launcher, platform: str) -> str:
        """Why it failed, if it did."""
        project = self.project
        if not (command := project.settings.build.command):
            return ""
        env = launchers.suite_for(project, project.tests.pytest_root_of(""), platform, ()).env
        is_done, said = launcher.execute(
            launchers.from_root(project, command), project.root, env, project.settings.build.timeout
        )
        return "" if is_done else f"the build {said}"


@contextmanager
def scratch(project: Project, commit: str, *, with_links: bool = True) -> Iterator[Scratch]:
    """Away from the project, whose pytest settings would be found from within it; but a cluster must see it."""
    repository = project.repository
    parent = project.state.folder() if launchers.remote_platforms(project) else None
    with tempfile.TemporaryDirectory(
        prefix="unwaive-", dir=parent, ignore_cleanup_errors=True
    ) as folder:
        copy = Scratch(project, Path(folder, repository.root.name).resolve())
        copy.top.mkdir()
        copy.git.run(
            "init",
            "--quiet",
            "--template=",
            f"--object-format={repository.ask('rev-parse', '--show-object-format')}",
        )
        common = (
            repository.root / (repository.ask("rev-parse", "--git-common-dir") or ".git")
        ).resolve()
        (copy.top / ".git/objects/info/alternates").write_bytes(bytes(common / "objects") + b"\n")
        if repository.is_shallow:
            shutil.copyfile(common / "shallow", copy.top / ".git/shallow")
        (copy.top / ".git/info").mkdir()
        (copy.top / ".git/info/exclude").write_text("__pycache__\n.pytest_cache\n.unwaive\n")
        for key, default in _NOBODY.items():
            copy.git.run(
                "config", f"user.{key}", repository.ask("config", f"user.{key}") or default
            )
        if not with_links:  # A stranger's link could lead a reader to any file of this machine.
            copy.git.run("config", "core.symlinks", "false")
        copy.go_to(commit)
        yield copy
