"""pytest's own exclusions, as waivers."""

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from unwaive import ids
from unwaive.lists.waiver import Marker, MarkPlace, SourceMark, SourceSpan, Waiver
from unwaive.marks import exclusions
from unwaive.marks.exclusions import Exclusion
from unwaive.marks.unseen import Omission, Scan, Unseen
from unwaive.project.project import Project
from unwaive.source.ini import ini_in


def exclusions_in(project: Project, path: Path, data: bytes) -> Scan:
    """Those of a conftest, or of a file of pytest's settings, that are about tests."""
    result = Scan([], [])
    for exclusion in _read(project, path, data):
        if exclusion.name is None:
            result.unseen.append(
                Unseen(Omission.UNREADABLE, path, exclusion.line, exclusion.source)
            )
            continue
        for test in _tests_of(project, exclusion):
            result.waivers.append(_waiver_for(project, exclusion, path, test))
    return result


def _read(project: Project, path: Path, data: bytes) -> Iterator[Exclusion]:
    if path.suffix == ".py":
        yield from exclusions.in_conftest(data, path)
    elif (ini := ini_in(project.tree, path.parent)) and ini.file == path:
        yield from exclusions.in_settings(ini, data.decode("utf-8-sig"))


def _tests_of(project: Project, exclusion: Exclusion) -> list[str]:
    """Nothing for a name such as `setup.py`, which switches no test off."""
    tests = project.tests
    name = ids.clean(exclusion.name or "")
    target = Path(os.path.normpath(exclusion.folder / ids.path_of(name)))
    if exclusion.place is MarkPlace.DESELECT:
        path = tests.id_of(target)
        return [path + name.removeprefix(ids.path_of(name))] if path else []
    if "*" in name or "?" in name:
        matches = [file for file in tests.test_files if fnmatch(str(file), str(target))]
        return list(filter(None, map(tests.id_of, matches)))
    if project.tree.exists(target):
        has_tests = any(file.is_relative_to(target) for file in tests.test_files)
    else:
        has_tests = tests.is_test_source(target) or tests.is_in_test_folder(target / "any")
    return list(filter(None, [tests.id_of(target)])) if has_tests else []


def _waiver_for(project: Project, exclusion: Exclusion, path: Path, test: str) -> Waiver:
    source = exclusion.source
    name = exclusion.name or ""
    start = max(source.find(name), 0)
    end = start + len(name)
    _, _, comment = source[end:].partition("#")
    span = SourceSpan(exclusion.line, start, exclusion.line, end)
    file = project.tests.id_of(path) or path.name
    return Waiver(
        line=exclusion.line,
        test=test,
        scope=None,
        marker=Marker.SKIP,
        comment=comment.strip(),
        start=start,
        end=end,
        path=path,
        condition=exclusion.condition,
        mark=SourceMark(file, span, source, exclusion.place, enclosing_id=test, accepted_id=test),
    )
