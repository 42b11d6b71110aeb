"""A project's marks, as waivers beside those of its list."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from unwaive.lists.document import ListFile
from unwaive.lists.waiver import SourceMark, Waiver
from unwaive.project.project import Project
from unwaive.source.imports import importers, is_test_file, mentioned_in
from unwaive.source.ini import Ini, ini_in
from unwaive.util import cache, files
from unwaive.util.errors import UnwaiveError
from unwaive.util.tree import Tree


def with_marks(project: Project, document: ListFile) -> ListFile:
    if not project.uses_marks:
        return document
    sources = test_sources(project)
    if not (sources or project.list_path.exists()):
        raise UnwaiveError(
            f"there is no list at {files.display_path(project.list_path)}, and no test file below {project.test_root}; "
            "name them with --waivers or --test-root, or run `unwaive init`"
        )
    return document.with_marks(marks_of(project, sources))


@lru_cache(maxsize=4096)
def _pytest_settings(folder: Path) -> Ini:
    return ini_in(Tree(), folder) or (
        Ini() if folder == folder.parent else _pytest_settings(folder.parent)
    )


def _is_collected(path: Path) -> bool:
    return is_test_file(path) or _pytest_settings(path.parent).names_a_file(path)


def is_test_source(project: Project, path: Path) -> bool:
    is_helper = path.name == "conftest.py" or project.is_in_test_folder(path)
    return (
        path.suffix == ".py"
        and (is_helper or _is_collected(path))
        and project.id_of(path) is not None
    )


def test_sources(project: Project) -> list[Path]:
    roots = [project.test_root, *project.preset.other_roots(project.test_root)]
    found = (path for root in roots for path in files.walk(root))
    # What pytest does not enter by default.
    own = (
        path
        for path in found
        if not {"build", "dist"} & set(Path(project.id_of(path) or "").parts[:-1])
    )
    # A submodule's marks are another project's.
    nested = {
        path.parent
        for root in roots
        for pattern in ("*/.git", "*/*/.git")
        for path in root.glob(pattern)
    }
    own = (path for path in own if nested.isdisjoint(path.parents))
    return [path for path in dict.fromkeys(own) if is_test_source(project, path)]


def marks_of(project: Project, paths: Iterable[Path]) -> list[Waiver]:
    folder = project.cache_folder()
    kept = cache.load(folder and folder / "marks", str(project.test_root)) or {}
    found, fresh = [], {}
    for path in paths:
        data, name = project.tree.read(path) or b"", project.id_of(path) or ""
        digest = cache.digest(data)
        if kept.get(name, [None])[0] != digest:
            from unwaive.marks.scan import marks_in

            fresh[name] = (
                digest,
                [
                    (waiver[:-1], waiver.mark and waiver.mark[1:])
                    for waiver in marks_in(data, path, name)
                ],
            )
        found += [_restored(path, *row) for row in (fresh.get(name) or kept[name])[1]]
    if fresh:
        cache.save(folder and folder / "marks", str(project.test_root), kept | fresh)
    return found


def _restored(path: Path, fields: Sequence[Any], details: Sequence[Any]) -> Waiver:
    mark = SourceMark(path, *details)
    return Waiver._make([*fields, mark._replace(span=tuple(mark.span), extras=tuple(mark.extras))])  # type: ignore[arg-type]


def files_using(project: Project, waivers: Collection[Waiver]) -> dict[Path, list[Path]]:
    """For each file with marks: the test files in which they may show, through inheritance or a shared name."""
    paths = {waiver.mark.path for waiver in waivers if waiver.mark}
    mentions = (
        {path: mentioned_in(project.text_of(path) or "") for path in test_sources(project)}
        if paths
        else {}
    )
    found = {}
    for path in paths:
        users = [path, *importers(path, mentions)]
        below = [
            each
            for user in users
            if user.name == "conftest.py"
            for each in mentions
            if each.is_relative_to(user.parent)
        ]
        found[path] = [each for each in dict.fromkeys(users + below) if _is_collected(each)]
    return found


def exported_by(project: Project, paths: Collection[Path]) -> dict[Path, set[str]]:
    """For each file: the names that other files take from it; `*` if any takes them all."""
    texts = (
        {source: project.text_of(source) or "" for source in test_sources(project)} if paths else {}
    )
    return {
        path: _taken_from(path, (text for other, text in texts.items() if other != path))
        for path in paths
    }


def _taken_from(path: Path, texts: Iterable[str]) -> set[str]:
    module = re.escape(path.parent.name if path.name == "__init__.py" else path.stem)
    own_package = r"|\.+" * (path.name == "__init__.py")
    taking = re.compile(
        rf"from\s+(?:[\w.]*\b{module}{own_package})\s+import\s*(\([^)]*|.*)|\b{module}\.(\w+)"
    )
    return {
        word
        for text in texts
        for found in taking.findall(text)
        for word in re.findall(r"\w+|\*", " ".join(found))
    }


def contents_without(
    project: Project, waivers: Iterable[Waiver]
) -> tuple[dict[Path, tuple[bytes, bytes]], list[Waiver]]:
    """Each file before and after these marks are taken out, and the marks that had to stay."""
    from unwaive.marks.removal import without_marks

    by_path = defaultdict(list)
    for waiver in waivers:
        if waiver.mark:
            by_path[waiver.mark.path].append(waiver)
    contents: dict[Path, tuple[bytes, bytes]] = {}
    left, exported = [], exported_by(project, by_path)
    for path, group in by_path.items():
        old = files.read_bytes(path)
        new, staying = without_marks(old, group, exported[path])
        contents |= {path: (old, new)} if new != old else {}
        left += staying
    return contents, left


def unapproved(project: Project, waivers: Iterable[Waiver]) -> list[Waiver]:
    """The marks that nobody has agreed to lift on this machine."""
    approved = (
        (project.tree.read(project.state_folder() / "approved-marks") or b"")
        .decode(errors="replace")
        .split("\n")
    )
    known = set(approved)
    return [waiver for waiver in waivers if waiver.mark and ascii(waiver.test) not in known]


def approve(project: Project, waivers: Iterable[Waiver]) -> None:
    with (project.state_folder() / "approved-marks").open("a", encoding="ascii") as file:
        file.writelines(f"{waiver.test!a}\n" for waiver in waivers)
