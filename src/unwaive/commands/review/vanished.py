"""Removed waivers whose names fit no test now."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from unwaive import ids
from unwaive.discovery.answer import Existence
from unwaive.inventory.existence import look_up
from unwaive.lists.waiver import Name, Waiver
from unwaive.project.project import Project
from unwaive.source import definitions


class Fate(NamedTuple):
    is_harmless: bool
    text: str


def fates(project: Project, start: str, names: Mapping[Waiver, str]) -> dict[Waiver, Fate]:
    """A line that never matched, or whose test was deleted, needs no proof. A test under a new name does."""
    answers = (
        look_up(project, {Name(name) for name in names.values()})
        if project.test_root.is_dir()
        else {}
    )
    lost = {
        waiver: name
        for waiver, name in names.items()
        if answers and answers[Name(name)].existence == Existence.MISSING
    }
    if not lost:
        return {}
    past = project.at_commit(start)
    before = look_up(past, {Name(name) for name in lost.values()})
    changed = [path for path in project.repository.changed_since(start) if path.suffix == ".py"]
    has_new_tests = any(
        "test" in part.lower()
        for path in changed
        for part in _parts(project, path) - _parts(past, path)
    )
    found = {}
    for waiver, name in lost.items():
        is_still_defined = "::".join(ids.split(name).names) in _parts(
            project, project.tests.file_of(name)
        ) - {""}
        if not waiver.mark and before[Name(name)].existence == Existence.MISSING:
            found[waiver] = Fate(
                True, f"needs no proof, as it names no test: {answers[Name(name)].reason}"
            )
        elif is_still_defined or has_new_tests:
            found[waiver] = Fate(
                False,
                "its test may run under another name now; waive that, sweep it, and then remove it",
            )
        else:
            found[waiver] = Fate(True, "needs no proof, as this change deletes its test")
    return found


def _parts(project: Project, path: Path) -> set[str]:
    tree = definitions.parse(project.tree.read(path) or b"")
    return set(definitions.parts_of(tree)) if tree else set()
