"""A checkout of the project that can be changed and thrown away."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from unwaive.execution.launchers import remote_platforms
from unwaive.execution.suites import from_root, variables_for
from unwaive.project.project import Project
from unwaive.pytest_driver.launch import Launcher
from unwaive.util.git import Repository

TRAILER = "Made-by: unwaive"
_DEFAULT_IDENTITY = {"user.name": "unwaive", "user.email": "unwaive@example.invalid"}


@dataclass
class Scratch:
    """A checkout that borrows the repository's objects, but no remotes, hooks or credentials."""

    source: Project
    top: Path

    @property
    def project(self) -> Project:
        """The project as the checkout is now. Ask again after a change, as a project caches."""
        return self.source.moved_to(self.top)

    @property
    def git(self) -> Repository:
        return Repository(self.top)

    def go_to(self, commit: str) -> None:
        """Checks the commit out. Ignored files stay, so a build can go on from the last one."""
        self.git.run("checkout", "--quiet", "--force", "--detach", commit)
        self.git.run("clean", "-ffdq")

    def commit(self, message: str, *only: Path) -> str:
        """Commits every change, or those to these files, and gives the commit."""
        message = f"{message.strip()}\n\n{TRAILER}\n"
        paths = [f":(literal){path}" for path in only if path.exists()]
        self.git.run("add", "--all", *(paths if only else ["."]))
        flags = "--quiet", "--no-verify", "--no-gpg-sign", "--cleanup=whitespace"
        self.git.run("commit", *flags, "--file=-", stdin=message.encode())
        return self.git.commit_of("HEAD")

    def hand_over(self, branch: str) -> None:
        """Makes HEAD a branch of the user's repository."""
        self.source.repository.fetch(str(self.top), f"+HEAD:refs/heads/{branch}")

    def build(self, launcher: Launcher, platform: str) -> str:
        """Runs the project's build, if it has one, and says why it failed, if it did."""
        project = self.project
        build = project.settings.build
        if not build.command:
            return ""
        command = from_root(project, build.command)
        env = variables_for(project, platform)
        result = launcher.execute(command, project.root, env, build.timeout)
        return "" if result.succeeded else f"the build {result.output}"


@contextmanager
def scratch(project: Project, commit: str, *, with_links: bool = True) -> Iterator[Scratch]:
    """A checkout of the commit, for as long as the context lasts."""
    # Within the project, pytest would find its settings; but a cluster can see no other place.
    parent = project.state.folder() if remote_platforms(project) else None
    with tempfile.TemporaryDirectory("", "unwaive-", parent, ignore_cleanup_errors=True) as folder:
        copy = Scratch(project, Path(folder, project.repository.root.name).resolve())
        copy.top.mkdir()
        _borrow_objects(project.repository, copy.git)
        if not with_links:  # A stranger's link could lead a reader to any file of this machine.
            copy.git.run("config", "core.symlinks", "false")
        copy.go_to(commit)
        yield copy


def _borrow_objects(source: Repository, copy: Repository) -> None:
    """Starts an empty repository that can read the source's commits."""
    object_format = source.ask("rev-parse", "--show-object-format")
    copy.run("init", "--quiet", "--template=", f"--object-format={object_format}")
    theirs = (source.root / (source.ask("rev-parse", "--git-common-dir") or ".git")).resolve()
    ours = copy.root / ".git"
    (ours / "objects/info/alternates").write_bytes(bytes(theirs / "objects") + b"\n")
    if source.is_shallow:
        shutil.copyfile(theirs / "shallow", ours / "shallow")
    (ours / "info").mkdir()
    (ours / "info/exclude").write_text("__pycache__\n.pytest_cache\n.unwaive\n")
    for key, default in _DEFAULT_IDENTITY.items():
        copy.run("config", key, source.ask("config", key) or default)
