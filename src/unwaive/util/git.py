"""The git commands that the rest of the program needs."""

import os
import re
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from unwaive.util.errors import UnwaiveError

_DEEPEN = "this clone is shallow, so run `git fetch --unshallow` (with actions/checkout, set `fetch-depth: 0`)"
_MAX_RENAMES_IN_A_ROW = 5
_MAX_PATHS = 200


@dataclass(frozen=True)
class Repository:
    root: Path
    env: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        top = cls(folder).ask("rev-parse", "--show-toplevel")
        return cls(Path(top).resolve()) if top else None

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        command = ["git", "-c", "core.quotePath=false", "--no-optional-locks", *arguments]
        try:
            env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", **self.env}
            done = subprocess.run(
                command, cwd=self.root, env=env, input=stdin, capture_output=True, check=False
            )
        except OSError as error:
            raise UnwaiveError(
                f"cannot run git in {self.root}: {error.strerror}; is git installed?"
            ) from None
        if done.returncode:
            verb = next(word for word in arguments if word[0] != "-" and "=" not in word)
            complaint = re.sub(
                r"(?<=://)[^/@\s]+@", "", os.fsdecode(done.stderr).strip()
            )  # A URL may hold a token.
            raise UnwaiveError(f"git {verb} failed in {self.root}: {complaint}")
        return done.stdout

    def ask(self, *arguments: str) -> str | None:
        """The output of a command whose failure means "no"."""
        try:
            return os.fsdecode(self.run(*arguments)).strip()
        except UnwaiveError:
            return None

    def names(self, command: str, *arguments: str) -> list[str]:
        return [
            os.fsdecode(name) for name in self.run(command, "-z", *arguments).split(b"\0") if name
        ]

    def head(self) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "HEAD")

    def fetch(self, *arguments: str) -> None:
        """Leaves FETCH_HEAD alone, so it is safe beside other fetches."""
        self.run("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", *arguments)

    def find_commit(self, ref: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def commit_of(self, ref: str) -> str:
        if commit := self.find_commit(ref):
            return commit
        remedy = _DEEPEN if self.is_shallow else "check its spelling, or `git fetch` it"
        raise UnwaiveError(f"there is no revision {ref} in {self.root}; {remedy}")

    def merge_base(self, ref: str) -> str:
        """Where HEAD branched off `ref`."""
        if base := self.ask("merge-base", self.commit_of(ref), "HEAD"):
            return base
        remedy = _DEEPEN if self.is_shallow else "name the branch that this one was made from"
        raise UnwaiveError(f"{ref} and HEAD have no commit in common in {self.root}; {remedy}")

    def is_ancestor(self, commit: str, of: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", commit, of) is not None

    def former_name(self, path: Path, commit: str) -> Path | None:
        """What the file was called before this commit renamed it."""
        return next(
            (old for old, new in self._moves("show", "--format=", commit).items() if new == path),
            None,
        )

    def same_as_head(self, aside: Collection[Path]) -> list[str]:
        """HEAD, and the latest commits behind it that differ from it only in these files."""
        rest = [
            ".",
            *(f":(exclude,literal){path}" for path in aside if path.is_relative_to(self.root)),
        ]
        last = self.ask("log", "-1", "--format=%H", "--", *rest)
        behind = (
            self.ask(
                "rev-list", f"--max-count={_MAX_PATHS}", "HEAD", *([f"^{last}"] if last else [])
            )
            or ""
        )
        candidates = [*behind.split(), *filter(None, [last])]
        if self.ask("rev-list", "-1", "--merges", "HEAD", *([f"^{last}"] if last else [])):
            return [
                commit
                for commit in candidates
                if self.ask("diff", "--quiet", commit, "HEAD", "--", *rest) == ""
            ]
        return candidates

    def files(self, *patterns: str) -> list[str]:
        """Those that are tracked, or could be."""
        return self.names("ls-files", "--cached", "--others", "--exclude-standard", "--", *patterns)

    def changed_since(self, commit: str, until: str | None = None) -> list[Path]:
        """The files that differ at `until`, or else now, uncommitted changes included.

        Of untracked files only Python ones count: CI jobs leave others lying about.
        """
        ends = [commit, until] if until else [commit]
        names = set(self.names("diff", "--name-only", "--no-renames", *ends, "--"))
        if not until:
            own_python = "*.py", ":!*/site-packages/*"
            names.update(
                self.names("ls-files", "--others", "--exclude-standard", "--", *own_python)
            )
        return [self.root / name for name in sorted(names)]

    def renames(self, paths: Collection[Path]) -> dict[Path, Path]:
        """Where each of these vanished files is now, if git saw it go there."""
        moves = self._moves("diff", "HEAD") if self.head() else {}
        pending = {path for path in paths if path.is_relative_to(self.root)}
        for _ in range(_MAX_RENAMES_IN_A_ROW):
            asked = [f":(literal){path}" for path in sorted(pending - moves.keys())[:_MAX_PATHS]]
            for commit in (
                (self.ask("log", "--format=%H", "--diff-filter=D", "--", *asked) or "").split()
                if asked
                else ()
            ):
                moves = self._moves("show", "--format=", commit) | moves
            pending = {
                moves[path] for path in pending if path in moves and not moves[path].exists()
            }
        found: dict[Path, Path] = {}
        for path in paths:
            now = path
            for _ in range(_MAX_RENAMES_IN_A_ROW):
                now = now if now.exists() else moves.get(now, now)
            found |= {path: now} if now.exists() else {}
        return found

    def _moves(self, command: str, *arguments: str) -> dict[Path, Path]:
        fields = self.names(command, "-M", "--diff-filter=R", "--name-status", *arguments)
        return {
            self.root / old: self.root / new
            for old, new in zip(fields[1::3], fields[2::3], strict=True)
        }

    @cached_property
    def is_shallow(self) -> bool:
        return self.ask("rev-parse", "--is-shallow-repository") == "true"

    @cached_property
    def ancestors(self) -> frozenset[str]:
        """HEAD and every commit behind it."""
        return frozenset((self.ask("rev-list", "HEAD") or "").split())
