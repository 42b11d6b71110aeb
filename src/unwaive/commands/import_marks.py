"""Moves marks into the list."""

import ast
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unwaive import ids
from unwaive.discovery.answer import Answer, Existence
from unwaive.inventory import marks
from unwaive.inventory.existence import look_up
from unwaive.lists import edit
from unwaive.lists.document import ListFile
from unwaive.lists.waiver import Marker, MarkPlace, Name, Waiver
from unwaive.project.project import Project
from unwaive.settings.reading import FILE_NAME
from unwaive.source import definitions
from unwaive.source.imports import EVERY_NAME
from unwaive.util import files
from unwaive.util.errors import UnwaiveError

_HARMLESS = ("strict=False", "run=True", "raises=None")


@dataclass
class Imported:
    moved: list[Waiver] = field(default_factory=list)
    declined: dict[Waiver, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def import_marks(project: Project, tests: Sequence[str], bug: str | None) -> Imported:
    found = marks.marks_of(project, project.tests.sources)
    chosen = [
        w
        for w in found
        if (not tests or any(ids.contains(t, w.test) for t in tests))
        and (not bug or project.bugs.cites(w, bug))
    ]
    if not chosen:
        raise UnwaiveError(
            "no mark matches; `unwaive list` shows them, where `marks = true` or there is no list"
        )
    original, result = project.list_file.read(missing_ok=True), Imported()
    answers = look_up(project, {Name(waiver.test) for waiver in chosen})
    for waiver in chosen:
        assert waiver.mark
        if why := _obstacle(project, original, waiver, answers[Name(waiver.test)]):
            result.declined[waiver] = why
    contents, left = marks.plan_removal(
        project, [waiver for waiver in chosen if waiver not in result.declined]
    )
    result.declined |= dict.fromkeys(left, "it cannot be taken out without changing more")
    result.moved = [waiver for waiver in chosen if waiver not in result.declined]
    if not result.moved:
        return result
    if not project.settings_file:
        files.replace(project.root / FILE_NAME, b"marks = true\n", None)
        result.notes.append(
            f"wrote {FILE_NAME}, so that pytest applies the list; unwaive must be installed beside pytest"
        )
    elif project.list_file.counts_marks and project.settings.marks is None:
        result.notes.append(
            "now that there is a list, the other marks count only with `marks = true` in the settings"
        )
    # The list comes first: cut short here, a test is waived twice rather than not at all.
    project.list_file.save(_with_lines(original, result.moved), original)
    for path, (old, new) in contents.items():
        files.replace(path, new, old)
    return result


def _with_lines(document: ListFile, waivers: list[Waiver]) -> ListFile:
    present, groups = (
        {(w.test, w.marker) for w in document.waivers if not w.scope},
        defaultdict(list),
    )
    # Of a skip and an xfail on one test the skip decides, so it is the one that is kept.
    for waiver in sorted(waivers, key=lambda each: each.marker != Marker.SKIP):
        if not present & {(waiver.test, waiver.marker), (waiver.test, Marker.SKIP)}:
            present.add((waiver.test, waiver.marker))
            links = [link for link in waiver.bugs if link not in (waiver.reason or "")]
            reason = " ".join([waiver.reason or "", *links]).strip()
            is_balanced = reason.count("(") == reason.count(")")
            groups[waiver.marker, reason if is_balanced else re.sub(r"[()]", "", reason)].append(
                Name(waiver.test)
            )
    for (marker, reason), names in groups.items():
        document = edit.add(document, names, marker, reason or None)
    return document


def _is_reused(project: Project, path: Path, parts: ids.Parts) -> bool:
    """Whether another file imports the test or its class, or a class of this file inherits it."""
    if not parts.names:
        return False
    outermost = parts.names[0]
    if project.tests.imports.names_taken_from(path) & {outermost, EVERY_NAME}:
        return True
    syntax = definitions.parse(project.tree.read(path) or b"") or ast.Module([], [])
    bases = (
        base for node in ast.walk(syntax) if isinstance(node, ast.ClassDef) for base in node.bases
    )
    return any(
        definitions.last_name(node) == outermost for base in bases for node in ast.walk(base)
    )


def _obstacle(project: Project, document: ListFile, waiver: Waiver, answer: Answer) -> str:
    mark = waiver.mark
    assert mark
    parts = ids.split(waiver.test)
    ini = project.tests.pytest_settings.nearest(mark.path.parent)
    is_strict = any(
        ini.words(key)[:1] in (["true"], ["True"])
        for key in ("xfail_strict", "strict_xfail", "strict")
    )
    if mark.condition:
        return f"a list cannot keep its condition, {mark.condition}"
    if extras := [each for each in mark.extras if each not in _HARMLESS]:
        return f"a list cannot keep {extras[0]}"
    if waiver.marker is Marker.XFAIL and is_strict and "strict=False" not in mark.extras:
        return "pytest's settings make it strict, which a list cannot keep"
    if waiver.is_pinned:
        return "it is pinned by `# keep`"
    if mark.place in (MarkPlace.VARIABLE, MarkPlace.LOOSE_PARAM) or _is_reused(
        project, mark.path, parts
    ):
        return "other tests may share it, and a line would not cover them"
    if answer.existence == Existence.MISSING or (
        parts.case is not None and answer.existence != Existence.EXISTS
    ):
        return "its test's id is not known without running pytest"
    if answer.is_group and not project.tests.rules.may_be_group(waiver.test):
        return "here a line must name one whole id"
    if not document.can_mark(waiver.marker):
        return f"this {document.format.name} list can only {document.default_marker.lower()}"
    return ""
