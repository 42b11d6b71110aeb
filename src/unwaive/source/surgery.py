"""Cuts pieces out of Python source, and keeps every comment and every other byte."""

import ast
import io
import re
import tokenize
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from unwaive.lists.lines import split_lines


class EditableSource:
    """Positions are offsets into the UTF-8 text, as `ast` counts columns in bytes."""

    def __init__(self, text: str) -> None:
        self.data = text.encode()
        lines = split_lines(text)
        self._starts = [0, *accumulate(len(line.encode()) for line in lines)]
        self._newline = b"\r\n" if lines and lines[0].endswith("\r\n") else b"\n"
        self.tokens = [
            (token, self._starts[row - 1] + len(lines[row - 1][:column].encode()))
            for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
            for row, column in [token.start]
            if token.type in (tokenize.COMMENT, tokenize.OP)
        ]

    def start(self, node: Any) -> int:
        return int(self._starts[node.lineno - 1] + node.col_offset)

    def end(self, node: Any) -> int:
        return int(self._starts[node.end_lineno - 1] + node.end_col_offset)

    def comments(self, start: int = 0, end: int | None = None) -> list[str]:
        stop = len(self.data) if end is None else end
        return [
            token.string
            for token, at in self.tokens
            if token.type == tokenize.COMMENT and start <= at < stop
        ]

    def operator(self, text: str, start: int, end: int, *, last: bool = False) -> int | None:
        found = [at for token, at in self.tokens if token.string == text and start <= at < end]
        return found[-1 if last else 0] if found else None

    def replaced(self, start: int, end: int, new: bytes = b"") -> str:
        """A piece that has its lines to itself takes them along. Comments within it stay, on lines of their own."""
        data = self.data
        line_start = max(data.rfind(b"\n", 0, start), data.rfind(b"\r", 0, start)) + 1
        before, rest = (
            data[line_start:start],
            re.compile(rb"[ \t]*(#[^\r\n]*)?(\r\n?|\n|\Z)").match(data, end),
        )
        indent = before[: len(before) - len(before.lstrip())]
        if not new and not before.strip() and rest:
            kept = b"".join(
                indent + each.encode() + self._newline for each in self.comments(start, rest.end())
            )
            return (data[:line_start] + kept + data[rest.end() :]).decode()
        kept = b"".join(
            b"  " + each.encode() + self._newline + indent for each in self.comments(start, end)
        )
        return (data[:start] + new + kept + data[end:]).decode()

    def without_item(self, item: Any, siblings: Sequence[Any], end_of_all: int) -> str:
        """One of several that commas separate."""
        index = siblings.index(item)
        following = self.start(siblings[index + 1]) if index + 1 < len(siblings) else end_of_all
        comma = self.operator(",", self.end(item), following)
        if comma is not None:
            spaces = re.compile(rb"[ \t]*(?=[^\s#])").match(self.data, comma + 1)
            is_last = following == end_of_all and index
            start = self.start(item)
            start -= (
                len(self.data[:start]) - len(self.data[:start].rstrip(b" "))
                if is_last and self._shares_line(start)
                else 0
            )
            return self.replaced(start, spaces.end() if spaces else comma + 1)
        comma = (
            self.operator(",", self.end(siblings[index - 1]), self.start(item), last=True)
            if index
            else None
        )
        stays = comma is None or (
            not self._shares_line(self.start(item)) and self.comments(comma, self.start(item))
        )
        return self.replaced(self.start(item) if stays or comma is None else comma, self.end(item))

    def _shares_line(self, position: int) -> bool:
        return bool(self.data[self.data.rfind(b"\n", 0, position) + 1 : position].strip())

    def without_statement(self, node: ast.stmt, *, is_alone: bool) -> str:
        """The gap that it leaves is no wider than the wider of those around it."""
        start, end = self.start(node), self.end(node)
        if is_alone:
            return self.replaced(start, end, b"pass")
        above = re.compile(rb"(?:\A|\n)((?:[ \t]*\r?\n)*)[ \t]*\Z").search(
            self.data, max(start - 200, 0), start
        )
        below = re.compile(rb"[ \t]*\r?\n((?:[ \t]*\r?\n)*)").match(self.data, end)
        if above and below and not self.comments(start, end):
            gap = (
                max(above[1], below[1], key=len)
                if self.data[: above.start(1)] and below.end() < len(self.data)
                else b""
            )
            return (self.data[: above.start(1)] + gap + self.data[below.end() :]).decode()
        return self.replaced(start, end)
