"""A whole list: its entries and problems, and every byte needed to write it back."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

from unwaive.lists.grammar import BadLine, Problem, parse_line, trimmed
from unwaive.lists.match import Matcher, Rules
from unwaive.lists.waiver import Dialect, Waiver, is_keep
from unwaive.util import files
from unwaive.util.diagnostics import Diagnostic, Severity

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, breaks only where editors and git do."""
    return _LINE.findall(text)


def is_comment(line: str) -> bool:
    return trimmed(line).startswith("#")


@dataclass(frozen=True)
class ListFile:
    path: Path
    lines: list[str]
    encoding: files.Encoding
    dialect: Dialect
    plain_marker: str
    entries: list[Waiver]
    problems: list[Diagnostic]

    @cached_property
    def waivers(self) -> list[Waiver]:
        return [entry for entry in self.entries if entry.applies]

    @cached_property
    def newline(self) -> str:
        first = self.lines[0] if self.lines else ""
        return first[len(first.rstrip("\r\n")) :] or "\n"

    @cached_property
    def is_sorted(self) -> bool:
        texts = [self.text_of(entry) for entry in self.entries]
        return texts == sorted(texts)

    @cached_property
    def matcher(self) -> Callable[[Rules], Matcher]:
        return cache(partial(Matcher, self.entries))

    def text_of(self, entry: Waiver) -> str:
        return trimmed(entry.mark.source if entry.mark else self.lines[entry.line - 1])

    def path_of(self, entry: Waiver) -> Path:
        return entry.mark.path if entry.mark else self.path

    def with_marks(self, marks: Sequence[Waiver]) -> "ListFile":
        """These in place of any that it had. Only a list without marks can be edited."""
        return replace(self, entries=[*(entry for entry in self.entries if not entry.mark), *marks])

    def comment_above(self, entry: Waiver) -> range:
        """The indexes of the comment lines directly above the entry."""
        first = last = entry.line - 1
        while first and is_comment(self.lines[first - 1]):
            first -= 1
        return range(first, last)

    def to_bytes(self) -> bytes:
        return self.encoding.encode("".join(self.lines), self.path)

    def with_lines(self, texts: list[str]) -> "ListFile":
        """The same file with other lines. Those without a line end get the file's own."""
        lines = [text if text.endswith(("\n", "\r")) else text + self.newline for text in texts]
        if lines and self.lines and not self.lines[-1].endswith(("\n", "\r")):
            lines[-1] = lines[-1].rstrip("\r\n")
        return _parse(
            self.path, split_lines("".join(lines)), self.encoding, self.dialect, self.plain_marker
        )


def parse(
    data: bytes, path: Path, dialect: Dialect | None = None, plain_marker: str = "SKIP"
) -> ListFile:
    text, encoding = files.decode(data, path)
    return _parse(path, split_lines(text), encoding, dialect, plain_marker)


def _parse(
    path: Path,
    lines: list[str],
    encoding: files.Encoding,
    dialect: Dialect | None,
    plain_marker: str,
) -> ListFile:
    entries: list[Waiver] = []
    problems: list[Diagnostic] = []

    def report(line: int, problem: Problem, severity: Severity = Severity.ERROR) -> None:
        source = lines[line - 1].rstrip("\r\n")
        problems.append(
            Diagnostic(
                "syntax", severity, path, line, problem.column + 1, problem.message, 1, source
            )
        )

    for number, line in enumerate(lines, 1):
        if not line[0].isalpha() and trimmed(line)[:1] in ("", "#"):
            continue
        try:
            entry, doubt = parse_line(line, number)
        except BadLine as bad:
            report(number, bad.problem)
            continue
        entries.append(entry)
        if doubt:
            report(number, doubt, Severity.WARNING)

    dialect = dialect or _guess_dialect(path, lines, entries)
    for entry in entries:
        if dialect == "plain" and entry.marker:
            advice = 'a plain list has no markers; delete it, or set format = "waives"'
            report(entry.line, Problem(entry.end + 1, advice), Severity.WARNING)
        elif dialect == "waives" and not entry.applies:
            what = (
                f"{entry.marker} switches nothing off"
                if entry.marker
                else "no marker, so nothing is switched off"
            )
            report(
                entry.line,
                Problem(entry.end, f"{what}; write SKIP (reason) or XFAIL (reason) after the name"),
            )
    if dialect == "plain":
        entries = _with_plain_reasons(entries, lines, plain_marker)
    problems.sort(key=lambda problem: problem.line)
    return ListFile(path, lines, encoding, dialect, plain_marker, entries, problems)


def _guess_dialect(path: Path, lines: list[str], entries: list[Waiver]) -> Dialect:
    if entries:
        return "waives" if any(entry.marker for entry in entries) else "plain"
    return "waives" if "waive" in path.name or not lines else "plain"


def _with_plain_reasons(entries: list[Waiver], lines: list[str], marker: str) -> list[Waiver]:
    """An entry's reason is the comment after it, or else the comment above its block."""
    block_reasons: list[str | None] = []
    words: list[str] = []
    in_comment = False
    for line in map(trimmed, lines):
        is_comment_line = line.startswith("#")
        if not line or (is_comment_line and not in_comment):
            words = []
        if is_comment_line:
            words.append(line.strip("#").strip())
        elif in_comment:
            words = [" ".join(filter(None, words))]
        in_comment = is_comment_line
        block_reasons.append(words[0] if words else None)
    return [
        entry._replace(
            marker=entry.marker if entry.applies else marker,
            reason=entry.reason
            or _inline_reason(entry.comment)
            or block_reasons[entry.line - 1]
            or None,
        )
        for entry in entries
    ]


def _inline_reason(comment: str) -> str:
    before, _, last = comment.rpartition("#")
    return before.strip() if is_keep(last) and last.strip().lower() == "keep" else comment
