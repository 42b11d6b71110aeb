"""Sorts and tidies the lists."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from unwaive.lists import tidy
from unwaive.lists.document import ListFile
from unwaive.lists.edit import ListEdit
from unwaive.project.project import Project


class FormatResult(NamedTuple):
    """Which lists needed tidying, and which were not tried."""

    untidy: list[Path]
    left_alone: list[Path]  # their lines may not move


def format_lists(project: Project, *, write: bool) -> FormatResult:
    """Tidies the lists, or without `write` only tries."""
    documents = project.lists.read()
    edits = [ListEdit(old, _tidied(old)) for old in documents if old.format.is_by_line]
    needed = [edit for edit in edits if edit.new.lines != edit.old.lines]
    if write:
        project.lists.save(needed)
    return FormatResult(
        untidy=[edit.old.path for edit in needed],
        left_alone=[document.path for document in documents if not document.format.is_by_line],
    )


def _tidied(original: ListFile) -> ListFile:
    document = tidy.in_order(tidy.respelled(original))
    if not document.lines:
        return document
    *others, last = document.lines
    if last.endswith(("\n", "\r")):
        return document
    return replace(document, lines=[*others, last + original.newline])
