"""How old each waiver is."""

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from unwaive.history import SECONDS_PER_DAY, UNKNOWN, Commit, History, Origin, waiver_on
from unwaive.inventory.blame import blame
from unwaive.inventory.list_log import lines_of_version, read_history
from unwaive.lints.catalog import diagnostic_for
from unwaive.lists.formats.base import ListFormat
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.util import cache
from unwaive.util.diagnostics import Diagnostic
from unwaive.util.errors import UnwaiveError
from unwaive.util.git import Repository


def history_of(project: Project, commit: str | None = None) -> History | None:
    """The list's history up to `commit`, or else HEAD; None outside git. Only HEAD's is cached."""
    try:
        repository = project.repository
    except UnwaiveError:
        return None
    head = commit or repository.head()
    if not head:
        return History()
    cache_folder = None if commit else project.state.cache_folder()
    path = project.tree.resolve(project.list_path)
    if not path.is_relative_to(repository.root):  # A link leads out of the repository.
        return None
    return read_history(repository, path, _format_of(project), head, cache_folder)


def _format_of(project: Project) -> ListFormat:
    """The format of today's list, in which its earlier versions are read too."""
    return project.list_file.read(missing_ok=True).format


def origins(project: Project, waivers: list[Waiver]) -> dict[Waiver, Origin]:
    """Where each waiver came from: a line by the list's history, and a mark by `git blame`."""
    by_source = defaultdict(list)
    for waiver in waivers:
        source = waiver.mark.path if waiver.mark else None
        by_source[source].append(waiver)
    by_waiver = dict.fromkeys(waivers, UNKNOWN)  # This fixes their order.
    for source, group in by_source.items():
        if source:
            dated = _origins_of_marks(project, source, [waiver.line for waiver in group])
        else:
            dated = _origins_of_entries(project, group)
        by_waiver.update(zip(group, dated, strict=True))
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
    blamed = blame(project.repository, waiver.mark.path, [waiver.line], commit)
    return blamed.get(waiver.line, UNKNOWN)


def _origins_of_marks(project: Project, path: Path, lines: list[int]) -> list[Origin]:
    head = Repository(project.root).head()
    if not head:
        return [UNKNOWN] * len(lines)

    def find() -> list[Origin]:
        blamed = blame(project.repository, path, lines, commit=None)
        return [blamed.get(line, UNKNOWN) for line in lines]

    content = cache.digest(project.tree.read(path))
    return _cached(project, path, (head, content, lines), find)


def _origins_of_entries(project: Project, waivers: list[Waiver]) -> list[Origin]:
    try:
        head = project.repository.head()
    except UnwaiveError:
        return [UNKNOWN] * len(waivers)

    def find() -> list[Origin]:
        history = history_of(project) or History()
        dated = [history.origin(waiver) for waiver in waivers]
        if not any(origin.is_known and not origin.commit for origin in dated):
            return dated
        # Some seem uncommitted, but a merge may only have hidden their coming back.
        committed = _committed_names(project)
        return [history.origin(waiver, waiver.name in committed) for waiver in waivers]

    names = [waiver.name for waiver in waivers]
    return _cached(project, project.list_path, (head, names), find)


def _committed_names(project: Project) -> set[str]:
    """The names in the list as HEAD has it."""
    try:
        data = project.at_commit("HEAD").tree.read(project.list_path) or b""
        lines = lines_of_version(data, project.list_path)
    except UnwaiveError:
        return set()
    list_format = _format_of(project)
    return {waiver.name for line in lines if (waiver := waiver_on(line, list_format))}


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
            yield diagnostic_for("too-old", waivers.list_file, waiver, message)
