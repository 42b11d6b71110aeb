"""Dates lines of code by `git blame`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache as memoized
from pathlib import Path
from typing import Any

from unwaive.history import UNKNOWN, Commit, Origin
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.util import cache
from unwaive.util.git import Repository
from unwaive.util.threads import side_by_side

# One line in `--line-porcelain`: a header, rows of details, and then a tab before the line's text.
_BLAMED_LINE = re.compile(
    r"^(?P<commit>[0-9a-f]{40,64}) \d+ (?P<line>\d+).*?\n(?P<details>.*?)^\t",
    re.MULTILINE | re.DOTALL,
)
_UNCOMMITTED = Origin(None, is_known=True, times_before=None)
_FEW_FILES = 5
_QUICK_STEPS = 500_000  # files times commits; about two seconds


class MarkAges:
    """Dates marks. An answer is kept while its file is the same, as a blame can take a second."""

    def __init__(self, project: Project, head: str) -> None:
        self._project = project
        self._repository = project.repository
        self._head = head
        folder = project.state.cache_folder()
        self._cache_file = folder and folder / "blame"
        # A shallow clone can be deepened under the same HEAD.
        self._key = self._repository.shallow_edges
        self._by_file: dict[str, dict[str, Any]] = cache.load(self._cache_file, self._key) or {}
        self._is_behind = memoized(lambda commit: self._repository.is_ancestor(commit, head))

    def of(self, marks: Iterable[Waiver], *, is_in_a_hurry: bool) -> dict[Waiver, Origin]:
        by_path = defaultdict(list)
        for mark in marks:
            by_path[mark.path].append(mark)
        missing = [own for own in by_path.values() if not self._is_kept(own)]
        if is_in_a_hurry and self._would_take_long(len(missing)):
            for own in missing:
                del by_path[own[0].path]
        elif missing:
            side_by_side(self._blame, missing)
            cache.save(self._cache_file, self._key, self._by_file)
        return {mark: self._origin_of(mark) for own in by_path.values() for mark in own}

    def _is_kept(self, marks: list[Waiver]) -> bool:
        path = marks[0].path
        kept = self._by_file.get(str(path))
        if not kept or kept["digest"] != cache.digest(self._project.tree.read(path)):
            return False
        if not all(str(mark.line) in kept["lines"] for mark in marks):
            return False
        may_be_committed_since = any(self._origin_of(mark) == _UNCOMMITTED for mark in marks)
        return bool(
            kept["head"] == self._head
            or (not may_be_committed_since and self._is_behind(kept["head"]))
        )

    def _would_take_long(self, files: int) -> bool:
        """Each blame may walk the whole history."""
        if files <= _FEW_FILES:
            return False
        most = _QUICK_STEPS // files
        return self._repository.ask("rev-list", "--count", f"-{most}", "HEAD") == str(most)

    def _blame(self, marks: list[Waiver]) -> None:
        path = marks[0].path
        blamed = blame(self._repository, path, [mark.line for mark in marks], commit=None)
        self._by_file[str(path)] = {
            "digest": cache.digest(self._project.tree.read(path)),
            "head": self._head,
            "lines": {str(mark.line): blamed.get(mark.line, UNKNOWN) for mark in marks},
        }

    def _origin_of(self, mark: Waiver) -> Origin:
        commit, *rest = self._by_file[str(mark.path)]["lines"][str(mark.line)]
        return Origin(commit and Commit(*commit), *rest)


def blame(
    repository: Repository, path: Path, lines: Iterable[int], commit: str | None
) -> dict[int, Origin]:
    """When each line last changed, blanks and moves aside: as of `commit`, or else on disk."""
    arguments = ["--line-porcelain", "--root", "-w", "-M"]
    # The setting may name a file that this project does not have, and git would then refuse.
    ignored = repository.root / (repository.setting("blame.ignoreRevsFile") or ".")
    if not ignored.exists():
        arguments.append("--no-ignore-revs-file")
    arguments += [f"-L{line},{line}" for line in set(lines)]
    if commit:
        arguments.append(commit)
    output = repository.ask("blame", *arguments, "--", str(path.resolve()))
    edges = repository.shallow_edges
    origins = {}
    for blamed in _BLAMED_LINE.finditer(f"{output}\n\t"):  # `ask` strips a last, empty line's tab.
        line = int(blamed["line"])
        if blamed["commit"] in edges:
            origins[line] = UNKNOWN
        else:
            origins[line] = _origin_of(blamed["commit"], blamed["details"])
    return origins


def _origin_of(commit_id: str, rows: str) -> Origin:
    if not commit_id.strip("0"):
        return _UNCOMMITTED
    details = {}
    for row in rows.split("\n"):
        key, _, value = row.partition(" ")
        details[key] = value
    commit = Commit(
        id=commit_id,
        time=int(details["author-time"]),
        author=details["author"],
        email=details["author-mail"].strip("<>"),
        subject=details["summary"],
    )
    return Origin(commit, is_known=True, times_before=None)
