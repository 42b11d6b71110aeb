"""How the code of earlier runs relates to the code that is being judged, by content."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from unwaive.util.git import Repository

_MAX_COMMITS = 500
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{40,64})")
_CHANGE = re.compile(r":\d+ \d+ (?P<old>\w+) (?P<new>\w+) \w+\0(?P<path>[^\0]*)\0")
ABSENT = ""


class FileChange(NamedTuple):
    """A file's blob before and after a change; ABSENT where there was none."""

    old: str
    new: str


class _Commit(NamedTuple):
    """A commit, and what it changed against its first parent."""

    id: str
    reverts: list[str]
    changes: dict[str, FileChange]  # by path


@dataclass
class RecentCommits:
    """The latest commits along the first parents, each compared with the present code."""

    distance: dict[str, int] = field(default_factory=dict)  # 0 for the newest
    same_code: set[str] = field(default_factory=set)
    undone: set[str] = field(default_factory=set)  # each has a change that was later taken back


def read_recent_commits(
    repository: Repository,
    head: str,
    uncommitted: Mapping[str, FileChange],
    is_code: Callable[[str], bool],
) -> RecentCommits:
    """Walks back from `head`, and keeps track of the files that differ from the present ones."""
    commits = list(_log(repository, head, is_code))
    names = [commit.id for commit in commits]
    recent = RecentCommits({name: distance for distance, name in enumerate(names)})
    present = {path: change.new for path, change in uncommitted.items()}
    # By path: the distance from which on the file has differed.
    differing = {path: 0 for path, change in uncommitted.items() if change.old != change.new}
    for distance, commit in enumerate(commits):
        if not differing:
            recent.undone.update(set(names[:distance]) - recent.same_code)
            recent.same_code.add(commit.id)
        for reverted in commit.reverts:
            last = recent.distance.get(reverted, len(names))
            recent.undone.update(names[distance + 1 : last + 1])
        for path, change in commit.changes.items():
            if change.old != present.setdefault(path, change.new):
                differing.setdefault(path, distance + 1)
                continue
            first = differing.pop(path, distance)
            if change.old != ABSENT:  # Deleting a file is seldom a way back.
                recent.undone.update(names[first : distance + 1])
    return recent


def _log(repository: Repository, head: str, is_code: Callable[[str], bool]) -> Iterator[_Commit]:
    output = repository.ask(
        "log",
        *("--first-parent", "-m", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-relative"),
        *("--no-show-signature", f"--max-count={_MAX_COMMITS}", "--format=%x01%H%x02%b%x03"),
        *(head, "--"),
    )
    for record in (output or "").split("\x01")[1:]:
        name, _, rest = record.partition("\x02")
        message, _, raw = rest.partition("\x03")
        changes = {
            change["path"]: FileChange(_blob(change["old"]), _blob(change["new"]))
            for change in _CHANGE.finditer(raw)
            if is_code(change["path"])
        }
        yield _Commit(name, _REVERTS.findall(message), changes)


def _blob(name: str) -> str:
    return name if name.strip("0") else ABSENT
