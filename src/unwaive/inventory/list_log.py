"""Reads a list's history from git."""

import re
from collections.abc import Iterator
from pathlib import Path

from unwaive.history import Commit, History, ListEdit, Span, replay
from unwaive.lists.lines import trimmed
from unwaive.util import cache
from unwaive.util.git import Repository

_MAX_RENAMES = 20
_PATCH_OPTIONS = (
    "-p",
    "-U0",
    "--text",
    "--date-order",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--root",
    "--format=%x01%H %at %P%x02%aN%x02%aE%x02%s",
)
_RECORD_START = b"\n\x01"
_FIELD_SEPARATOR = "\x02"
_CHANGED_LINE = re.compile(r"\n(?P<sign>[+-])(?P<text>.*)")
# In a merge, git shows only the lines that neither parent explains, with one sign for each parent.
_CHANGED_LINE_OF_MERGE = re.compile(r"\n(?P<sign>\+\++|-[ -]|[ ]-)(?P<text>.*)")


def read_history(
    repository: Repository, path: Path, head: str, cache_folder: Path | None
) -> History:
    """The history of the list up to `head`. Only the commits that the cache lacks are read.

    A shallow clone is not cached, as it can be deepened under the same HEAD.
    """
    name = f"history-{cache.digest(bytes(path))}"
    file = cache_folder / name if cache_folder and not repository.is_shallow else None
    history = History(is_shallow=repository.is_shallow)
    since = None
    kept = cache.load(file, name)
    if kept and (kept["head"] == head or repository.is_ancestor(kept["head"], head)):
        history.commits += map(Commit._make, kept["commits"])
        history.spans += map(Span._make, kept["spans"])
        since = kept["head"]
    if since != head:
        records = _log(repository, path, head, since)
        replay(history, _edits(repository, records[::-1]))
        cache.save(file, name, {"head": head, "commits": history.commits, "spans": history.spans})
    return history


def _log(repository: Repository, path: Path, head: str, since: str | None) -> list[bytes]:
    """The header and patch of each commit that changed the file: newest first, across renames."""
    log = ("log", *_PATCH_OPTIONS, "--cc", "--no-show-signature")
    known = [f"^{since}"] if since else []
    records: list[bytes] = []
    for _ in range(_MAX_RENAMES):
        batch = _split_records(repository.run(*log, head, *known, "--", f":(literal){path}"))
        records += batch
        if not batch or b"\nnew file mode" not in batch[-1]:
            break
        oldest = batch[-1].partition(b" ")[0].decode()
        former = repository.former_name(path, oldest)
        if not former:
            break
        # Under its new name alone, the file seems to have been written from nothing.
        show = ("show", *_PATCH_OPTIONS, "-M")
        renaming = repository.run(*show, oldest, "--", str(former), str(path))
        records[-1:] = _split_records(renaming)
        head = f"{oldest}^"
        path = former
    return records


def _split_records(output: bytes) -> list[bytes]:
    return (b"\n" + output).split(_RECORD_START)[1:]


def _edits(repository: Repository, records: list[bytes]) -> Iterator[ListEdit]:
    for record in records:
        header, _, patch = record.partition(b"\n")
        commit, parents = _parse_header(header, repository)
        yield _edit_from_patch(commit, _hunks_of(patch), is_merge=len(parents) > 1)


def _parse_header(header: bytes, repository: Repository) -> tuple[Commit, list[str]]:
    """The commit, and its parents."""
    numbers, author, email, subject = header.decode(errors="ignore").split(_FIELD_SEPARATOR, 3)
    commit_id, time, *parents = numbers.split()
    is_cut = repository.is_shallow and not parents
    return Commit(commit_id, int(time), author, email, subject, is_cut=is_cut), parents


def _hunks_of(patch: bytes) -> bytes:
    start = patch.find(b"\n@@")
    return patch[start:] if start >= 0 else b""


def _edit_from_patch(commit: Commit, hunks: bytes, *, is_merge: bool) -> ListEdit:
    """A line that only moved, or changed its line end, is neither added nor removed."""
    changed_line = _CHANGED_LINE_OF_MERGE if is_merge else _CHANGED_LINE
    added = set()
    removed = set()
    # Dropping NULs is enough to read the ids of a UTF-16 file.
    for sign, text in changed_line.findall(hunks.replace(b"\0", b"").decode(errors="ignore")):
        if sign[0] == "+":
            added.add(trimmed(text))
        else:
            removed.add(trimmed(text))
    return ListEdit(commit, added - removed, removed - added)
