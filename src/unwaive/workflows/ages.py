"""How old each waiver is."""

import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from unwaive import cache
from unwaive.check.catalog import finding
from unwaive.diagnostics import Diagnostic
from unwaive.errors import UnwaiveError
from unwaive.history import UNKNOWN, Commit, History, Origin, blame, read_history, waiver_on
from unwaive.lists.document import WaiverList, split_lines
from unwaive.lists.waiver import Waiver
from unwaive.project import Project


def history_of(project: Project, commit: str | None = None) -> History | None:
    """None outside git. Only the history up to HEAD is cached."""
    try:
        repository = project.repository
    except UnwaiveError:
        return None
    head = commit or repository.head()
    folder = None if commit else project.cache_folder()
    return read_history(repository, project.list_path.resolve(), head, folder) if head else History()


def origins(project: Project, waivers: list[Waiver]) -> dict[Waiver, Origin]:
    found = _of_lines(project, [waiver for waiver in waivers if not waiver.mark])
    by_path = defaultdict(list)
    for waiver in waivers:
        if waiver.mark:
            by_path[waiver.mark.path].append(waiver)
    for path, group in by_path.items():
        blamed = _blame(project, path, [waiver.line for waiver in group], None)
        found |= {waiver: blamed.get(waiver.line, UNKNOWN) for waiver in group}
    return {waiver: found[waiver] for waiver in waivers}


def origin_of_mark(project: Project, waiver: Waiver, commit: str) -> Origin:
    return (
        _blame(project, waiver.mark.path, [waiver.line], commit).get(waiver.line, UNKNOWN) if waiver.mark else UNKNOWN
    )


def _blame(project: Project, path: Path, lines: list[int], commit: str | None) -> dict[int, Origin]:
    if not (head := commit or project.head):
        return {}
    folder = None if commit or project.repository.is_shallow else project.cache_folder()
    file, key = (
        folder and folder / f"blame-{cache.digest(bytes(path))}",
        (head, cache.digest(project.tree.read(path)), lines),
    )
    rows = cache.load(file, key)
    if rows is None:
        cache.save(file, key, rows := list(blame(project.repository, path, lines, commit).items()))
    return {line: Origin(who and Commit(*who), is_known, None) for line, (who, is_known, _) in rows}


def _of_lines(project: Project, waivers: list[Waiver]) -> dict[Waiver, Origin]:
    history = history_of(project) if waivers else None
    if not history:
        return dict.fromkeys(waivers, UNKNOWN)
    found = {waiver: history.origin(waiver) for waiver in waivers}
    if unexplained := [waiver for waiver, origin in found.items() if origin.is_known and not origin.commit]:
        relative = project.list_path.relative_to(project.repository.root).as_posix()
        lines = split_lines((project.repository.ask("show", f"HEAD:{relative}") or "").replace("\0", ""))
        committed = {waiver.name for line in lines if (waiver := waiver_on(line.strip()))}
        found |= {waiver: history.origin(waiver, waiver.name in committed) for waiver in unexplained}
    return found


def too_old(project: Project, document: WaiverList) -> Iterator[Diagnostic]:
    if not (most := project.settings.check.max_age):
        return
    now = time.time()
    for waiver, origin in origins(project, document.waivers).items():
        if origin.commit and now - origin.commit.time > most and not waiver.kept:
            message = (
                f"waived {origin.days(now)} days ago by {origin.commit.id[:7]}, past the limit of {most / 86400:g}; "
                "sweep it, fix the test, or end the line with `# keep`"
            )
            yield finding("too-old", document, waiver, message)
