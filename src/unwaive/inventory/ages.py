"""How old each waiver is."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from unwaive.history import SECONDS_PER_DAY, UNKNOWN, Commit, History, Origin, joined
from unwaive.inventory.blame import MarkAges, blame
from unwaive.inventory.list_log import read_history
from unwaive.lints.catalog import diagnostic_for
from unwaive.lists.document import ListFile
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Name, Waiver
from unwaive.project.project import Project
from unwaive.util import cache
from unwaive.util.diagnostics import Diagnostic
from unwaive.util.errors import UnwaiveError
from unwaive.util.threads import side_by_side


def history_of(
    project: Project, commit: str | None = None, documents: Sequence[ListFile] = ()
) -> History | None:
    """The history of all the lists up to `commit`, or else HEAD; None outside git.

    A caller that has read the lists already can give them.
    """
    documents = documents or project.lists.read(missing_ok=True)
    histories = side_by_side(lambda each: _history_of_list(project, each, commit), documents)
    known = [history for history in histories if history]
    return joined(known) if known else None


def _history_of_list(project: Project, document: ListFile, commit: str | None) -> History | None:
    """Only HEAD's is cached."""
    try:
        repository = project.repository
    except UnwaiveError:
        return None
    head = commit or repository.head()
    if not head:
        return History()
    cache_folder = None if commit else project.state.cache_folder()
    path = project.tree.resolve(document.path)
    if not path.is_relative_to(repository.root):  # A link leads out of the repository.
        return None
    history = read_history(repository, path, document.format, head, cache_folder)
    if document.format.is_by_line and not document.spec.platform:
        return history
    scopes = {entry.test: entry.scope for entry in document.entries}

    def name_of(test: str) -> Name:
        if test not in scopes and not document.format.is_by_line:
            test = next(filter(scopes.__contains__, document.spec.resolve_dotted(test)), test)
        return Name(test, document.spec.platform or scopes.get(test))

    return history.renamed(name_of)


def origins(
    project: Project, waivers: list[Waiver], *, is_in_a_hurry: bool = False
) -> dict[Waiver, Origin]:
    """Where each waiver came from: an entry by its list's history, and a mark by `git blame`.

    In a hurry, the marks stay unknown if blaming their files would take long.
    """
    by_waiver = dict.fromkeys(waivers, UNKNOWN)  # This fixes their order.
    try:
        head = project.repository.head() if waivers else None
    except UnwaiveError:
        return by_waiver
    by_list = defaultdict(list)
    for waiver in waivers:
        if not waiver.mark:
            by_list[waiver.path].append(waiver)
    groups = by_list.values()
    dated = side_by_side(lambda entries: _origins_of_entries(project, head, entries), groups)
    for entries, found in zip(groups, dated, strict=True):
        by_waiver.update(zip(entries, found, strict=True))
    marks = [waiver for waiver in waivers if waiver.mark]
    if marks and head:
        by_waiver |= MarkAges(project, head).of(marks, is_in_a_hurry=is_in_a_hurry)
    return by_waiver


class OriginFinder:
    """Where waivers came from, also ones that the change at hand removes. Git is asked late."""

    def __init__(self, project: Project, at: str | None = None) -> None:
        """With `at`, marks are as that commit had them."""
        self.of = functools.cache(self._find)
        self._project = project
        self._at = at

    def _find(self, waiver: Waiver) -> Origin:
        if not waiver.mark:
            return self._history.latest_origin(waiver)
        if self._at:
            return origin_of_mark(self._project, waiver, self._at)
        return origins(self._project, [waiver])[waiver]

    @functools.cached_property
    def _history(self) -> History:
        return history_of(self._project) or History()


def origin_of_mark(project: Project, waiver: Waiver, commit: str) -> Origin:
    """Where a mark came from, as of that commit."""
    if not waiver.mark:
        return UNKNOWN
    blamed = blame(project.repository, waiver.path, [waiver.line], commit)
    return blamed.get(waiver.line, UNKNOWN)


def _origins_of_entries(project: Project, head: str | None, entries: list[Waiver]) -> list[Origin]:
    path = entries[0].path

    def find() -> list[Origin]:
        document = project.lists.parse(project.tree.read(path) or b"", path)
        history = _history_of_list(project, document, None) or History()
        dated = [history.origin(entry) for entry in entries]
        if not any(origin.is_known and not origin.commit for origin in dated):
            return dated
        # Some seem uncommitted, but a merge may only have hidden their coming back.
        committed = _committed_names(project, path)
        return [history.origin(entry, entry.name in committed) for entry in entries]

    return _cached(project, path, (head, [entry.name for entry in entries]), find)


def _committed_names(project: Project, path: Path) -> set[str]:
    """The names in the list as HEAD has it."""
    try:
        document = project.lists.parse(project.at_commit("HEAD").tree.read(path) or b"", path)
    except UnwaiveError:
        return set()
    return {entry.name for entry in document.entries}


def _cached(
    project: Project, path: Path, key: object, find: Callable[[], list[Origin]]
) -> list[Origin]:
    """Keeps the latest answer about each file, which is far quicker to read than its history."""
    folder = None if project.repository.is_shallow else project.state.cache_folder()
    file = folder / f"origins-{cache.digest(bytes(path))}" if folder else None
    rows = cache.load(file, key)
    if rows is not None:
        return [Origin(commit and Commit(*commit), *rest) for commit, *rest in rows]
    dated = find()
    cache.save(file, key, dated)
    return dated


def too_old(project: Project, waivers: Waivers) -> Iterator[Diagnostic]:
    """Reports the waivers that are older than the setting `max_age`, unless they are pinned."""
    max_age = project.settings.check.max_age
    if not max_age:
        return
    now = time.time()
    for waiver, origin in origins(project, waivers.all).items():
        if origin.commit and now - origin.commit.time > max_age and not waiver.is_pinned:
            message = (
                f"waived {origin.days(now)} days ago by {origin.commit.id[:7]}, "
                f"past the limit of {max_age / SECONDS_PER_DAY:g}; "
                "sweep it, fix the test, or end the line with `# keep`"
            )
            yield diagnostic_for("too-old", waivers.list_of(waiver), waiver, message)
