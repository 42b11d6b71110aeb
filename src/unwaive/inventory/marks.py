"""A project's marks: finding them, the files that they reach, and taking them out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from unwaive.lists.waiver import Marker, MarkPlace, SourceMark, SourceSpan, Waiver
from unwaive.project.project import Project
from unwaive.util import cache, files


class Rewrite(NamedTuple):
    """A file before and after an edit."""

    old: bytes
    new: bytes


class MarkRemoval(NamedTuple):
    """What taking some marks out would do."""

    rewrites: dict[Path, Rewrite]
    stuck: list[Waiver]  # those that cannot be taken out without changing more


def marks_of(project: Project, paths: Iterable[Path]) -> list[Waiver]:
    """The marks in these files. Only a file that has changed since the last call is parsed."""
    folder = project.state.cache_folder()
    cache_file = folder and folder / "marks"
    cached = cache.load(cache_file, str(project.test_root)) or {}
    is_outdated = False
    waivers = []
    for path in paths:
        data = project.tree.read(path) or b""
        name = project.tests.id_of(path) or ""
        digest = cache.digest(data)
        if cached.get(name, {}).get("digest") != digest:
            from unwaive.marks.scan import marks_in

            cached[name] = {
                "digest": digest,
                "rows": list(map(_as_row, marks_in(data, path, name))),
            }
            is_outdated = True
        waivers += [_from_row(row, path) for row in cached[name]["rows"]]
    if is_outdated:
        cache.save(cache_file, str(project.test_root), cached)
    return waivers


def _as_row(waiver: Waiver) -> dict[str, Any]:
    assert waiver.mark
    return waiver._asdict() | {"mark": waiver.mark._asdict() | {"path": None}}


def _from_row(row: dict[str, Any], path: Path) -> Waiver:
    mark = SourceMark(**row["mark"])
    mark = mark._replace(
        path=path,
        span=SourceSpan(*mark.span),
        place=MarkPlace(mark.place),
        extras=tuple(mark.extras),
    )
    return Waiver(**row)._replace(marker=Marker(row["marker"]), mark=mark)


def files_reached_from(project: Project, path: Path) -> list[Path]:
    """The test files in which this file's marks may show, by inheritance or a shared name."""
    tests = project.tests
    reached = [path, *tests.imports.importers(path)]
    for conftest in [file for file in reached if file.name == "conftest.py"]:
        reached += [file for file in tests.sources if file.is_relative_to(conftest.parent)]
    return [
        file for file in dict.fromkeys(reached) if tests.is_test_file(file) and tests.id_of(file)
    ]


def plan_removal(project: Project, waivers: Iterable[Waiver]) -> MarkRemoval:
    """The files as they would be without the marks among these waivers. Nothing is written."""
    from unwaive.marks.removal import without_marks

    by_path = defaultdict(list)
    for waiver in waivers:
        if waiver.mark:
            by_path[waiver.mark.path].append(waiver)
    removal = MarkRemoval({}, [])
    for path, marks in by_path.items():
        old = files.read_bytes(path)
        new, stuck = without_marks(old, marks, project.tests.imports.names_taken_from(path))
        if new != old:
            removal.rewrites[path] = Rewrite(old, new)
        removal.stuck.extend(stuck)
    return removal


def unapproved(project: Project, waivers: Iterable[Waiver]) -> list[Waiver]:
    """The marks that nobody has agreed to lift on this machine."""
    approved = set((project.tree.read_text(_approvals(project)) or "").splitlines())
    return [waiver for waiver in waivers if waiver.mark and ascii(waiver.test) not in approved]


def approve(project: Project, waivers: Sequence[Waiver]) -> None:
    with _approvals(project).open("a", encoding="ascii") as file:
        file.writelines(f"{waiver.test!a}\n" for waiver in waivers)


def _approvals(project: Project) -> Path:
    return project.state.folder() / "approved-marks"
