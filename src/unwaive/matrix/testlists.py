"""Lists of the tests that CI and QA run: their entries, and the form with one entry on each line."""

import re
from pathlib import Path
from typing import NamedTuple

from unwaive.lists.grammar import BadLine, parse_line
from unwaive.lists.lines import split_lines, trimmed
from unwaive.matrix.conditions import Clause, Query
from unwaive.matrix.stages import Unread

EVERYTHING = "."
_ANNOTATION = re.compile(r"(?:\s*,\s*|\s+)(?:TIMEOUT\s*\(\s*(\d{1,9})\s*\)|ISOLATION),?$")
_BAD_ANNOTATION = re.compile(r"[\s,]+((?:TIME_?OUT|ISOLAT\w*)\b[^]\"']*)$", re.IGNORECASE)


class Entry(NamedTuple):
    test: str
    line: int = 0
    column: int = 1
    scope: str | None = None
    marker: str | None = None
    reason: str | None = None
    minutes: int | None = None


class Block(NamedTuple):
    path: Path
    line: int
    context: str | None  # None in a list that has no conditions
    condition: list[Clause]
    entries: list[Entry]

    def applies(self, query: Query) -> bool:
        return all(clause.passes(query) for clause in self.condition)


class Flaw(NamedTuple):
    code: str
    line: int
    column: int
    message: str


class TestList(NamedTuple):
    path: Path
    blocks: list[Block]
    flaws: list[Flaw]

    @property
    def unread(self) -> list[Unread]:
        """The first flaw that hides entries, if any does."""
        hiding = (flaw for flaw in self.flaws if flaw.code in ("syntax", "unreadable"))
        return [Unread(self.path, flaw.line, flaw.column, flaw.message) for flaw in hiding][:1]


def parse_entry(text: str, line: int, column: int, flaws: list[Flaw]) -> list[Entry]:
    """The entry, or nothing if it cannot be read."""
    try:
        named, _ = parse_line(text, line)
    except BadLine as bad:
        flaws.append(Flaw("syntax", line, column + bad.problem.column, bad.problem.message))
        return []
    test, minutes = named.test, None
    while found := _ANNOTATION.search(test, max(len(test) - 60, 0)):
        test, minutes = test[: found.start()].rstrip(), int(found[1]) if found[1] else minutes
    bad_one = _BAD_ANNOTATION.search(test, max(len(test) - 200, 0))
    if bad_one and not test[: bad_one.start()].endswith((" -k", " -m")):
        test = test[: bad_one.start()]
        advice = (
            f"`{bad_one[1]}` would become part of the name; write TIMEOUT (MINUTES) or ISOLATION"
        )
        flaws.append(Flaw("bad-annotation", line, column + max(text.rfind(bad_one[1]), 0), advice))
    return [
        Entry(test, line, column + named.start, named.scope, named.marker, named.reason, minutes)
    ]


def parse_lines(text: str, path: Path) -> TestList:
    flaws: list[Flaw] = []
    lines = [
        (number, line)
        for number, line in enumerate(split_lines(text), 1)
        if trimmed(line)[:1] not in ("", "#")
    ]
    entries = [entry for number, line in lines for entry in parse_entry(line, number, 1, flaws)]
    return TestList(path, [Block(path, 1, None, [], entries)], flaws)
