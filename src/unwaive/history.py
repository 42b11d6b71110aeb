"""When each waiver came and went, from one pass over the list's commits."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from unwaive import ids
from unwaive.lists.grammar import BadLine, parse_line
from unwaive.lists.lines import trimmed
from unwaive.lists.waiver import Waiver
from unwaive.util import cache as disk
from unwaive.util.git import Repository

_MAX_RENAMES = 20
# In a merge, git shows only the lines that neither parent explains, with one sign for each parent.
_CHANGED_LINE = {1: re.compile(r"\n([+-])(.*)"), 2: re.compile(r"\n(\+\++|-[ -]|[ ]-)(.*)")}
_PATCH = (
    "-p",
    "-U0",
    "--text",
    "--date-order",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--root",
)
_HEADER = "%x01%H %at %P%x02%aN%x02%aE%x02%s"


class Commit(NamedTuple):
    id: str
    time: int
    author: str
    email: str
    subject: str
    waivers: int = 0  # in the list afterwards
    is_cut: bool = False  # the edge of a shallow clone, which seems to add everything


class Span(NamedTuple):
    """One stay of one name in the list. `start` and `end` index the commits."""

    test: str
    scope: str | None
    start: int
    end: int | None
    lines: list[str]
    was_reshaped: bool = False  # it ended by being narrowed or widened


class Origin(NamedTuple):
    commit: Commit | None  # None if it is not committed yet, or not known
    is_known: bool
    times_before: int | None

    def days(self, now: float) -> int | None:
        if not self.is_known:
            return None
        return max(int((now - self.commit.time) // 86400), 0) if self.commit else 0


UNKNOWN = Origin(None, False, None)


@dataclass
class History:
    commits: list[Commit] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    is_shallow: bool = False

    @cached_property
    def by_test(self) -> dict[str, list[Span]]:
        found = defaultdict(list)
        for span in self.spans:
            found[span.test].append(span)
        return dict(found)

    def origin(self, waiver: Waiver, committed: bool = False) -> Origin:
        """`committed` says that the line is in the last commit, though a merge may have hidden its coming back."""
        spans = self.by_test.get(waiver.test, [])
        own = [span for span in spans if span.scope == waiver.scope]
        span = own[-1] if own and (own[-1].end is None or committed) else None
        start = span.start if span else len(self.commits)
        ends = {
            other.end
            for other in spans
            if other.end is not None and other.end <= start and not other.was_reshaped
        }
        times = None if self.is_shallow else len(ends)
        if not span:
            return Origin(None, not committed, times)
        commit = self.commits[span.start]
        return Origin(None if commit.is_cut else commit, not commit.is_cut, times)


def read_history(
    repository: Repository, path: Path, head: str, cache_folder: Path | None
) -> History:
    """A shallow clone is not cached, as it can be deepened under the same HEAD."""
    name = f"history-{disk.digest(bytes(path))}"
    file = cache_folder / name if cache_folder and not repository.is_shallow else None
    history, since = History(is_shallow=repository.is_shallow), None
    kept = disk.load(file, name)
    if kept and (kept["head"] == head or repository.is_ancestor(kept["head"], head)):
        history, since = (
            History(list(map(Commit._make, kept["commits"])), list(map(Span._make, kept["spans"]))),
            kept["head"],
        )
    if since != head:
        _replay(history, reversed(list(_log(repository, path, head, since))))
        disk.save(file, name, {"head": head, "commits": history.commits, "spans": history.spans})
    return history


def _log(
    repository: Repository, path: Path, head: str, since: str | None
) -> Iterator[tuple[Commit, set[str], set[str]]]:
    """Newest first, across renames: each commit with the lines that it added and removed."""
    paths = [path]
    for _ in range(_MAX_RENAMES):
        span = [head, *([f"^{since}"] if since else [])]
        output = repository.run(
            "log",
            *_PATCH,
            "--cc",
            "--no-show-signature",
            f"--format={_HEADER}",
            *span,
            "--",
            f":(literal){paths[-1]}",
        )
        # Dropping NULs is enough to read the ids of a UTF-16 file.
        records = ("\n" + output.replace(b"\0", b"").decode(errors="ignore")).split("\n\x01")[1:]
        oldest = records[-1] if records else ""
        former = (
            repository.former_name(paths[-1], oldest.partition(" ")[0])
            if "\nnew file mode" in oldest
            else None
        )
        if former:
            head = oldest.partition(" ")[0]
            moved = repository.run(
                "show",
                *_PATCH,
                "-M",
                f"--format={_HEADER}",
                head,
                "--",
                str(former),
                str(paths[-1]),
            )
            records[-1] = moved.replace(b"\0", b"").decode(errors="ignore")[1:]
        yield from (_record(record, repository.is_shallow) for record in records)
        if not former:
            return
        head += "^"
        paths.append(former)


def _record(record: str, is_shallow: bool) -> tuple[Commit, set[str], set[str]]:
    header, _, patch = record.partition("\n")
    numbers, author, email, subject = header.split("\x02", 3)
    name, time, *parents = numbers.split()
    added: list[str] = []
    removed: list[str] = []
    for sign, line in _CHANGED_LINE[1 + (len(parents) > 1)].findall(
        patch, max(patch.find("\n@@"), 0) or len(patch)
    ):
        (added if sign[0] == "+" else removed).append(trimmed(line))
    commit = Commit(name, int(time), author, email, subject, is_cut=is_shallow and not parents)
    return commit, set(added).difference(removed), set(removed).difference(added)


def _replay(history: History, commits: Iterator[tuple[Commit, set[str], set[str]]]) -> None:
    spans = history.spans
    present = {
        (span.test, span.scope): index for index, span in enumerate(spans) if span.end is None
    }
    name_of = cache(_name_of)
    for commit, added, removed in commits:
        number = len(history.commits)
        fresh = defaultdict(list)
        for line in sorted(added):
            if (key := name_of(line)) in present:
                spans[present[key]].lines.extend({line}.difference(spans[present[key]].lines))
            elif key:
                fresh[key].append(line)
        ended = []
        for line in removed:
            if (key := name_of(line)) in present and line in (lines := spans[present[key]].lines):
                if len(lines) > 1:
                    lines.remove(line)
                else:
                    ended.append(present.pop(key))
        starts = _inherited(spans, ended, list(fresh), number)
        for key, lines in fresh.items():
            present[key] = len(spans)
            spans.append(Span(*key, starts.get(key, number), None, lines))
        history.commits.append(commit._replace(waivers=len(present)))


def _inherited(
    spans: list[Span], ended: list[int], fresh: list[tuple[str, str | None]], number: int
) -> dict[tuple[str, str | None], int]:
    """Ends these spans. A line that narrows or widens one of them takes over its start."""
    starts: dict[tuple[str, str | None], int] = {}
    within, named = defaultdict(list), defaultdict(list)
    for key in fresh if ended else ():
        named[key[0]].append(key)
        for name in ids.enclosing(key[0]):
            within[name].append(key)
    for index in ended:
        span = spans[index]
        heirs = (
            within[span.test] + [key for name in ids.enclosing(span.test) for key in named[name]]
            if fresh
            else []
        )
        starts |= {key: min(span.start, starts.get(key, number)) for key in heirs}
        spans[index] = span._replace(end=number, was_reshaped=bool(heirs))
    return starts


def _name_of(line: str) -> tuple[str, str | None] | None:
    return (waiver.test, waiver.scope) if (waiver := waiver_on(line)) else None


def waiver_on(line: str) -> Waiver | None:
    try:
        return parse_line(line, 0)[0] if line and line[0] != "#" else None
    except BadLine:
        return None


def blame(
    repository: Repository, path: Path, lines: Iterable[int], commit: str | None
) -> dict[int, Origin]:
    """When each line last changed, blanks and moves aside."""
    ranges = [f"-L{line},{line}" for line in set(lines)]
    output = repository.ask(
        "blame",
        "--line-porcelain",
        "--root",
        "-w",
        "-M",
        *ranges,
        *filter(None, [commit]),
        "--",
        str(path),
    )
    edges = (
        (repository.ask("rev-list", "--max-parents=0", "HEAD") or "").split()
        if repository.is_shallow
        else []
    )
    found = {}
    for name, line, details in re.findall(
        r"(?ms)^([0-9a-f]{40,64}) \d+ (\d+).*?\n(.*?)^\t", f"{output}\n\t"
    ):
        said = {key: value for key, _, value in (row.partition(" ") for row in details.split("\n"))}
        who = Commit(
            name,
            int(said["author-time"]),
            said["author"],
            said["author-mail"].strip("<>"),
            said["summary"],
        )
        found[int(line)] = (
            UNKNOWN if name in edges else Origin(who if name.strip("0") else None, True, None)
        )
    return found
