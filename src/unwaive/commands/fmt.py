"""Sorts and tidies the list."""

from dataclasses import replace

from unwaive.lists import tidy
from unwaive.lists.document import ListFile
from unwaive.project.project import Project


def format_list(project: Project, *, write: bool) -> bool:
    """Tidies the list, or without `write` only tries. Tells whether it needed that."""
    original = project.list_file.read()
    edited = tidy.in_order(tidy.respelled(original))
    edited = _end_last_line(edited, original.newline)
    was_untidy = edited.lines != original.lines
    if was_untidy and write:
        project.list_file.save(edited, original)
    return was_untidy


def _end_last_line(document: ListFile, newline: str) -> ListFile:
    if not document.lines:
        return document
    *others, last = document.lines
    if last.endswith(("\n", "\r")):
        return document
    return replace(document, lines=[*others, last + newline])
