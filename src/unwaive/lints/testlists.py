"""Lints for the lists of tests that CI and QA run."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from unwaive.discovery.answer import Answer
from unwaive.lints.catalog import LINTS
from unwaive.lints.existence import fault_of
from unwaive.lists.lines import split_lines
from unwaive.matrix.conditions import USUAL_KEYS
from unwaive.matrix.table import AssignedBlock, Matrix
from unwaive.matrix.testlists import Entry
from unwaive.util.diagnostics import Diagnostic
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import count, did_you_mean


@dataclass
class ListLinter:
    matrix: Matrix
    text_of: Callable[[Path], str | None]

    def __post_init__(self) -> None:
        self._lines = cache(lambda path: self._read_lines(path))

    def _read_lines(self, path: Path) -> list[str]:
        try:
            return split_lines(self.text_of(path) or "")
        except UnwaiveError:  # That it is no text is a finding of its own.
            return []

    def lint(self, answers: Mapping[str, Answer]) -> Iterator[Diagnostic]:
        matrix = self.matrix
        for listed in matrix.lists:
            yield from (
                self._at(code, listed.path, line, column, why)
                for code, line, column, why in listed.flaws
            )
        for unread in matrix.unread_tables:
            yield self._at("unreadable", unread.path, unread.line, unread.column, unread.message)
        keys = USUAL_KEYS.union(*(stage.query for stage in matrix.stages))
        for group in matrix.groups:
            yield from self._of_block(group, keys)
            for entry in group.block.entries:
                answer = answers.get(entry.test)
                if answer and (fault := fault_of(answer, entry.test, matrix.rules)):
                    yield self._of_entry(group, entry, *fault, suggestions=answer.suggestions)
        yield from self._duplicates()
        yield from self._empty_stages()

    def _at(
        self,
        code: str,
        path: Path,
        line: int,
        column: int,
        message: str,
        length: int = 1,
        **more: Any,
    ) -> Diagnostic:
        source = "".join(self._lines(path)[line - 1 : line]).rstrip("\r\n")
        length = max(min(length, len(source) - column + 1), 1)
        return Diagnostic(code, LINTS[code], path, line, column, message, length, source, **more)

    def _of_entry(
        self, group: AssignedBlock, entry: Entry, code: str, message: str, **more: Any
    ) -> Diagnostic:
        place = group.block.path, entry.line, entry.column
        return self._at(
            code, *place, message, len(entry.test), test=entry.test, scope=entry.scope, **more
        )

    def _of_block(self, group: AssignedBlock, keys: frozenset[str]) -> Iterator[Diagnostic]:
        block = group.block
        for key, line, column in dict.fromkeys(
            (c.key, c.line, c.column) for c in block.condition if c.key not in keys
        ):
            advice = (
                did_you_mean(key, keys) or "; correct it, or give it a value in a stage's `match`"
            )
            message = f"no stage has a value for `{key}`, so this part of the condition always passes{advice}"
            yield self._at("unknown-condition", block.path, line, column, message, len(key))
        if (
            block.context
            and block.entries
            and not (group.stages or group.is_qa or group.gap or self.matrix.unread_tables)
        ):
            tests = count(len(block.entries), "entry", "entries")
            message = (
                f"no stage selects this block of {tests}; correct its condition, or add a stage"
            )
            yield self._at("unused-block", block.path, block.line, 1, message)

    def _duplicates(self) -> Iterator[Diagnostic]:
        """Two blocks may hold the same test, unless one stage selects both."""
        seen: dict[tuple[str, str | None, Path], list[tuple[AssignedBlock, Entry]]] = {}
        for group in self.matrix.groups:
            for entry in group.block.entries:
                earlier = seen.setdefault((entry.test, entry.scope, group.block.path), [])
                for other_group, other in earlier:
                    shared = next(
                        (stage for stage in group.stages if stage in other_group.stages), None
                    )
                    if shared or other_group is group:
                        where = (
                            f", and {shared.family} selects both"
                            if shared and other_group is not group
                            else ""
                        )
                        message = f"line {other.line} lists this too{where}; delete one"
                        yield self._of_entry(group, entry, "duplicate-entry", message)
                        break
                earlier.append((group, entry))

    def _empty_stages(self) -> Iterator[Diagnostic]:
        matrix = self.matrix
        busy = {
            stage.family for group in matrix.groups if group.block.entries for stage in group.stages
        }
        for family, (stage, *_) in (
            matrix.families.items() if all(each.blocks for each in matrix.lists) else ()
        ):
            if family not in busy and matrix.lists:
                own = [
                    g
                    for g in matrix.groups
                    if g.block.context == stage.source or g.block.path.match(str(stage.source))
                ]
                gap = next(
                    (group.gap for group in own if group.gap),
                    "correct the conditions, or remove the stage",
                )
                place = (own[0].block.path, own[0].block.line) if own else (matrix.lists[0].path, 1)
                yield self._at(
                    "empty-stage", *place, 1, f"{family} selects no test of {stage.source}: {gap}"
                )
