"""The stage tables of `L0_Test.groovy` or `test_stage_configs.json`. The Groovy is read, never run."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from unwaive.matrix.reading import read_json
from unwaive.matrix.stages import Unread
from unwaive.util import files
from unwaive.util.errors import UnwaiveError
from unwaive.util.tree import Tree

MAX_SHARDS = 1000
MAX_STAGES = 100_000
MAX_TABLES = 1000
MAX_BYTES = 4 << 20
_GROOVY_SCRIPT = "jenkins/L0_Test.groovy"
_JSON_TABLE = "jenkins/scripts/test_stage_configs.json"
_ADVICE = "write them as plain rows, or declare them as [[stage]] in the settings"
_NOT_CODE = re.compile(
    r"""("(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|//[^\n]*|(?<!\S)/\*(?s:.*?)(?:\*/|\Z)"""
)
_TABLE = re.compile(
    r"^[ \t]*(?:def )?(\w*(?:Test|SBSA|SanityCheck)Configs)\s*\+?=(?!=)\s*", re.MULTILINE
)
_ROW = re.compile(r"""["']([^"'\n]+)["'](?:\.toString\(\))?\s*[:,]\s*\[([^][]*)\]""")
_GENERATOR = re.compile(r"\(\s*(\w+)\s*\.\.\s*(\w+)\s*\)\.collectEntries\s*\{\s*(\w+)\s*->")
_ASSIGNMENT = re.compile(r"\b(\w+) *= *(\d+)")
_VALUE = re.compile(r"""["']([^"'\n]*)["']|([^\s,]+)""")


class StageRow(NamedTuple):
    name: str
    context: str
    shard: int = 1
    shards: int = 1
    gpus: int = 1
    nodes: int = 1
    is_arm: bool = False
    uses_sbatch: bool = False


class StageRows(NamedTuple):
    """The rows that could be read, and the tables that could not."""

    rows: list[StageRow]
    unread: list[Unread]


def read_tables(root: Path, tree: Tree) -> StageRows:
    """The rows of both files. A checkout with the JSON table keeps its sanity checks in Groovy."""
    found = StageRows([], [])
    for path in (root / _JSON_TABLE, root / _GROOVY_SCRIPT):
        if not (data := tree.read(path)):
            continue
        try:
            if path.suffix == ".json":
                part = StageRows(from_json(data, path), [])
            else:
                part = from_groovy(files.decode(data, path)[0], path, only_sanity=bool(found.rows))
        except UnwaiveError as error:
            part = StageRows([], [Unread(path, 1, 1, str(error))])
        found.rows.extend(part.rows)
        found.unread.extend(part.unread)
    return found


def from_groovy(text: str, path: Path, *, only_sanity: bool = False) -> StageRows:
    """The rows of the script's tables. One that cannot be read costs no other."""
    files.require_within(len(text), MAX_BYTES, path)
    first_table = re.search(r"(?:Test|SBSA|SanityCheck)Configs\s*\+?=", text)
    start = text.rfind("\n", 0, first_table.start() if first_table else 0) + 1
    code = text[:start] + _NOT_CODE.sub(
        lambda part: part[1] or "\n" * part[0].count("\n"), text[start:]
    )
    assignments = list(_ASSIGNMENT.finditer(code, max(start - 10_000, 0)))
    rows: list[StageRow] = []
    unread = []
    for number, table in enumerate(_TABLE.finditer(code, start)):
        if number > MAX_TABLES or len(rows) > MAX_STAGES:
            raise UnwaiveError(
                f"{files.display_path(path)} has over {MAX_TABLES:,} tables or {MAX_STAGES:,} stages; {_ADVICE}"
            )
        if only_sanity and "SanityCheck" not in table[1]:
            continue
        numbers = {each[1]: each[2] for each in assignments if each.start() < table.start()}
        try:
            rows += list(_Table(table[1], code, table.end(), numbers).rows())
        except (ValueError, IndexError) as error:
            line = code.count("\n", 0, table.start(1)) + 1
            message = f"cannot read the stages of {table[1]} ({error}); {_ADVICE}"
            unread.append(Unread(path, line, 1, message))
    return StageRows(list({row.name: row for row in rows}.values()), unread)


class _Table(NamedTuple):
    name: str
    code: str
    start: int
    numbers: dict[str, str]

    def rows(self) -> Iterator[StageRow]:
        if self.code.startswith("buildStageConfigs", self.start):
            base, label, context, count, *rest = _values(
                self._bracketed(self.code.index("(", self.start))
            )
            for shard in self._range("1", count):
                yield self._row(
                    f"{base}-{shard}", [label, context, str(shard), count, *rest], has_nodes=True
                )
        elif generator := _GENERATOR.match(self.code, self.start):
            body = self._bracketed(self.code.index("{", self.start))
            for shard in self._range(generator[1], generator[2]):
                yield from self._rows_in(
                    re.sub(rf"\$\{{{generator[3]}\}}|\$?\b{generator[3]}\b", str(shard), body)
                )
        elif self.code.startswith("[", self.start):
            yield from self._rows_in(self._bracketed(self.start))
        elif not self._adds_no_rows():
            raise ValueError("it is made by code of an unknown form")

    def _adds_no_rows(self) -> bool:
        """Whether it is made from another table, or is itself once CBTS has resized its shards."""
        resized = rf"(?:\w+\.)*cbtsResizeSplits\(\s*(?:\w+\.)*{self.name}\s*\)"
        return bool(re.compile(rf"\w+Configs\b(?!\s*\()|{resized}").match(self.code, self.start))

    def _rows_in(self, body: str) -> Iterator[StageRow]:
        for row in _ROW.finditer(body):
            values = _values(row[2])
            if "SanityCheck" in self.name:
                yield StageRow(
                    f"{values[1]}-PackageSanityCheck-{row[1]}",
                    "l0_sanity_check",
                    is_arm=self._is_arm(),
                )
            else:
                yield self._row(
                    row[1], values, has_nodes="Slurm" in self.name or "multiNodes" in self.name
                )

    def _row(self, name: str, values: list[str], *, has_nodes: bool) -> StageRow:
        given = dict(enumerate(values))
        shard, shards, gpus = (self._number(given.get(slot, "1")) for slot in (2, 3, 4))
        nodes = (
            self._number(given.get(5, "2" if "multiNodes" in self.name else "1"))
            if has_nodes
            else 1
        )
        uses_sbatch = nodes > 1 or (has_nodes and given.get(6) == "true")
        return StageRow(name, values[1], shard, shards, gpus, nodes, self._is_arm(), uses_sbatch)

    def _is_arm(self) -> bool:
        return "SBSA" in self.name or "aarch64" in self.name

    def _number(self, word: str) -> int:
        if not (digits := self.numbers.get(word, word)).isdecimal():
            raise ValueError(f"{word} is not a number")
        return int(digits)

    def _range(self, first: str, last: str) -> range:
        if self._number(last) > MAX_SHARDS:
            raise ValueError(f"it has more than {MAX_SHARDS} shards")
        return range(self._number(first), self._number(last) + 1)

    def _bracketed(self, opening: int) -> str:
        depth = 0
        for bracket in re.compile(r"[][(){}]").finditer(self.code, opening):
            depth += 1 if bracket[0] in "[({" else -1
            if not depth:
                return self.code[opening + 1 : bracket.start()]
        raise ValueError("a bracket is never closed")


def _values(text: str) -> list[str]:
    return [quoted or bare for quoted, bare in _VALUE.findall(text)]


def from_json(data: bytes, path: Path) -> list[StageRow]:
    table = read_json(data, path)
    rows: list[StageRow] = []
    number = 0
    try:
        for item in table["configs"]:
            number += 1
            shards, nodes = int(item["splits"]), int(item.get("nodeCount", 1))
            if shards > MAX_SHARDS or len(rows) > MAX_STAGES:
                raise ValueError
            rest = int(item.get("gpuCount", 1)), nodes, item.get("arch") == "SBSA"
            uses_sbatch = nodes > 1 or bool(item.get("runWithSbatch"))
            for shard in range(1, shards + 1):
                rows.append(
                    StageRow(
                        f"{item['name']}-{shard}",
                        str(item["testDB"]),
                        shard,
                        shards,
                        *rest,
                        uses_sbatch,
                    )
                )
    except (KeyError, TypeError, ValueError, OverflowError):
        raise UnwaiveError(
            f"{files.display_path(path)}{f': item {number}' * bool(number)}: `configs` must be a list whose items each have "
            f"`name`, `testDB` and a number `splits` of at most {MAX_SHARDS}; correct it"
        ) from None
    return rows
