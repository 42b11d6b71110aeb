"""Dates lines of code by `git blame`."""

import re
from collections.abc import Iterable
from pathlib import Path

from unwaive.history import UNKNOWN, Commit, Origin
from unwaive.util.git import Repository

# One line in `--line-porcelain`: a header, rows of details, and then a tab before the line's text.
_BLAMED_LINE = re.compile(
    r"^(?P<commit>[0-9a-f]{40,64}) \d+ (?P<line>\d+).*?\n(?P<details>.*?)^\t",
    re.MULTILINE | re.DOTALL,
)
_UNCOMMITTED = Origin(None, is_known=True, times_before=None)


def blame(
    repository: Repository, path: Path, lines: Iterable[int], commit: str | None
) -> dict[int, Origin]:
    """When each line last changed, blanks and moves aside: as of `commit`, or else on disk."""
    arguments = ["--line-porcelain", "--root", "-w", "-M"]
    arguments += [f"-L{line},{line}" for line in set(lines)]
    if commit:
        arguments.append(commit)
    output = repository.ask("blame", *arguments, "--", str(path))
    edges = []  # of a shallow clone, which seem to have written every older line
    if repository.is_shallow:
        edges = repository.words("rev-list", "--max-parents=0", "HEAD")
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
