"""How old each waiver is."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from unwaive.history import UNKNOWN, Commit, History, Origin, blame, read_history, waiver_on
from unwaive.lints.catalog import diagnostic_for
from unwaive.lists.in_force import Waivers
from unwaive.lists.lines import split_lines
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.util import cache
from unwaive.util.diagnostics import Diagnostic
from unwaive.util.errors import UnwaiveError
from unwaive.util.git import Repository


def history_of(project: Project, commit: str | None = None) -> History | None:
    """None outside git. Only the history up to HEAD is cached."""
    try:
        repository = project.repository
    except UnwaiveError:
        return None
    head = commit or repository.head()
    folder = None if commit else project.state.cache_folder()
    return (
        read_history(repository, project.list_path.resolve(), head, folder) if head else History()
    )


def origins(project: Project, waivers: list[Waiver]) -> dict[Waiver, Origin]:
    by_source = defaultdict(list)
    for waiver in waivers:
        by_source[waiver.mark.path if waiver.mark else None].append(waiver)
    found: dict[Waiver, Origin] = {}
    for source, group in by_source.items():
        ages = (
            _blame(project, source, [each.line for each in group], None)
            if source
            else _of_lines(project, group)
        )
        found.update(zip(group, ages, strict=True))
    return {waiver: found[waiver] for waiver in waivers}


def origin_of_mark(project: Project, waiver: Waiver, commit: str) -> Origin:
    return _blame(project, waiver.mark.path, [waiver.line], commit)[0] if waiver.mark else UNKNOWN


def _blame(project: Project, path: Path, lines: list[int], commit: str | None) -> list[Origin]:
    if not (head := commit or Repository(project.root).head()):
        return [UNKNOWN] * len(lines)

    def find() -> list[Origin]:
        blamed = blame(project.repository, path, lines, commit)
        return [blamed.get(line, UNKNOWN) for line in lines]

    return (
        find()
        if commit
        else _cached(project, path, (head, cache.digest(project.tree.read(path)), lines), find)
    )


def _of_lines(project: Project, waivers: list[Waiver]) -> list[Origin]:
    try:
        head = project.repository.head()
    except UnwaiveError:
        return [UNKNOWN] * len(waivers)

    def find() -> list[Origin]:
        history = history_of(project) or History()
        found = [history.origin(waiver) for waiver in waivers]
        if all(origin.commit or not origin.is_known for origin in found):
            return found
        relative = project.list_path.relative_to(project.repository.root).as_posix()
        lines = split_lines(
            (project.repository.ask("show", f"HEAD:{relative}") or "").replace("\0", "")
        )
        committed = {waiver.name for line in lines if (waiver := waiver_on(line.strip()))}
        return [history.origin(waiver, waiver.name in committed) for waiver in waivers]

    return _cached(project, project.list_path, (head, [waiver.name for waiver in waivers]), find)


def _cached(
    project: Project, path: Path, key: object, find: Callable[[], list[Origin]]
) -> list[Origin]:
    """The latest answer about each file, which is far quicker to read than its whole history."""
    folder = None if project.repository.is_shallow else project.state.cache_folder()
    file = folder and folder / f"origins-{cache.digest(bytes(path))}"
    rows = cache.load(file, key)
    if rows is None:
        cache.save(file, key, rows := find())
    return [Origin(commit and Commit(*commit), *rest) for commit, *rest in rows]


def too_old(project: Project, waivers: Waivers) -> Iterator[Diagnostic]:
    if not (most := project.settings.check.max_age):
        return
    now = time.time()
    for waiver, origin in origins(project, waivers.all).items():
        if origin.commit and now - origin.commit.time > most and not waiver.is_pinned:
            message = (
                f"waived {origin.days(now)} days ago by {origin.commit.id[:7]}, past the limit of {most / 86400:g}; "
                "sweep it, fix the test, or end the line with `# keep`"
            )
            yield diagnostic_for("too-old", waivers.list_file, waiver, message)
