"""A whole list: its entries and problems, and every byte needed to write it back."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from unwaive.lists.formats.base import ListFormat
from unwaive.lists.formats.registry import FORMATS, recognise
from unwaive.lists.grammar import BadLine, Problem
from unwaive.lists.lines import has_end, is_comment, may_hold_entry, split_lines, trimmed
from unwaive.lists.waiver import Marker, Waiver
from unwaive.util import files
from unwaive.util.diagnostics import Diagnostic


@dataclass(frozen=True)
class ListFile:
    """One version of a list, for editing and linting. To ask what is waived, use `Waivers`."""

    path: Path
    lines: list[str]  # with their ends
    encoding: files.Encoding
    format: ListFormat
    default_marker: Marker  # for a format that holds none
    entries: list[Waiver]
    problems: list[Diagnostic]

    @cached_property
    def waivers(self) -> list[Waiver]:
        """The entries that switch something off."""
        return [entry for entry in self.entries if entry.applies]

    @cached_property
    def newline(self) -> str:
        first = self.lines[0] if self.lines else ""
        return first[len(first.rstrip("\r\n")) :] or "\n"

    @cached_property
    def is_sorted(self) -> bool:
        texts = [self.text_of(entry) for entry in self.entries]
        return texts == sorted(texts)

    def can_mark(self, marker: Marker | None) -> bool:
        """Whether an entry of this list can have the marker."""
        return self.format.holds_markers or marker in (None, self.default_marker)

    def text_of(self, entry: Waiver) -> str:
        return trimmed(self.lines[entry.line - 1])

    def entry_on(self, number: int) -> Waiver | None:
        return next((entry for entry in self.entries if entry.line == number), None)

    def comment_above(self, entry: Waiver) -> range:
        """The indexes of the comment lines directly above the entry."""
        first = entry.line - 1
        while first and is_comment(self.lines[first - 1]):
            first -= 1
        return range(first, entry.line - 1)

    def place_for(self, text: str) -> int:
        """The index at which a new line keeps a sorted list sorted; in any other list, the end."""
        if not (self.entries and self.is_sorted):
            return len(self.lines)
        if position := bisect_right(self.entries, trimmed(text), key=self.text_of):
            return self.entries[position - 1].line
        comment = self.comment_above(self.entries[0])
        is_about_the_file = comment.start == 0 and self.format.holds_reasons
        return comment.stop if is_about_the_file else comment.start

    def to_bytes(self) -> bytes:
        return self.encoding.encode("".join(self.lines), self.path)

    def with_lines(self, texts: list[str]) -> "ListFile":
        """The same file with other lines. Those without a line end get the file's own."""
        lines = [text if has_end(text) else text + self.newline for text in texts]
        if lines and self.lines and not has_end(self.lines[-1]):
            lines[-1] = lines[-1].rstrip("\r\n")
        lines = split_lines("".join(lines))
        return _parse(self.path, lines, self.encoding, self.format, self.default_marker)


def parse(
    data: bytes, path: Path, format_name: str | None = None, default_marker: Marker = Marker.SKIP
) -> ListFile:
    """Reads a list. A bad line becomes one of its problems, and costs no other line."""
    text, encoding = files.decode(data, path)
    lines = split_lines(text)
    list_format = FORMATS[format_name] if format_name else recognise(path, lines)
    return _parse(path, lines, encoding, list_format, default_marker)


def _parse(
    path: Path,
    lines: list[str],
    encoding: files.Encoding,
    list_format: ListFormat,
    default_marker: Marker,
) -> ListFile:
    entries = []
    problems = []
    for number, line in enumerate(lines, 1):
        if not may_hold_entry(line):
            continue
        try:
            entry, problem = list_format.parse_line(line, number)
        except BadLine as bad:
            problems.append(_diagnostic(bad.problem, path, number, line))
            continue
        entries.append(entry)
        if problem:
            problems.append(_diagnostic(problem, path, number, line))
        if problem := list_format.problem_with(entry):
            problems.append(_diagnostic(problem, path, number, line))
    entries = list_format.fill_in(entries, lines, default_marker)
    return ListFile(
        path=path,
        lines=lines,
        encoding=encoding,
        format=list_format,
        default_marker=default_marker,
        entries=entries,
        problems=problems,
    )


def _diagnostic(problem: Problem, path: Path, number: int, line: str) -> Diagnostic:
    return Diagnostic(
        code="syntax",
        severity=problem.severity,
        path=path,
        line=number,
        column=problem.column + 1,
        message=problem.message,
        source=line.rstrip("\r\n"),
    )
