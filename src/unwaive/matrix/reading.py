"""Reads test lists and durations. Lists are cached, as parsing YAML is most of a short command's time."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from unwaive.matrix.conditions import Clause
from unwaive.matrix.testlists import Block, Entry, Flaw, TestList, parse_lines
from unwaive.util import cache, files
from unwaive.util.errors import UnwaiveError
from unwaive.util.tree import Tree

SUFFIXES = (".txt", ".yml", ".yaml")


def parse_list(data: bytes, path: Path) -> TestList:
    try:
        text = files.decode(data, path)[0]
    except UnwaiveError as error:
        return TestList(path, [], [Flaw("unreadable", 1, 1, str(error))])
    if path.suffix.lower() not in (".yml", ".yaml"):
        return parse_lines(text, path)
    try:
        from unwaive.matrix.yaml_lists import parse_yaml
    except ModuleNotFoundError:
        raise UnwaiveError(
            f"reading {files.display_path(path)} needs PyYAML; run `pip install pyyaml`"
        ) from None
    return parse_yaml(text, path)


def read_lists(tree: Tree, paths: Iterable[Path], cache_folder: Path | None) -> list[TestList]:
    file = cache_folder and cache_folder / "test-lists"
    kept = cache.load(file, "lists") or {}
    used: dict[str, Any] = {}
    found, is_stale = [], False
    for path in paths:
        data = tree.read(path) or b""
        key = f"{cache.digest(data)}{path.suffix}"
        if key not in kept:
            parsed = parse_list(data, path)
            kept[key] = [block[1:] for block in parsed.blocks], parsed.flaws
            is_stale = True
        used[key] = kept[key]
        found.append(_restored(path, *kept[key]))
    if is_stale:
        cache.save(file, "lists", used)
    return found


def _restored(path: Path, blocks: Any, flaws: Any) -> TestList:
    return TestList(
        path,
        [
            Block(
                path,
                line,
                context,
                list(map(Clause._make, clauses)),
                list(map(Entry._make, entries)),
            )
            for line, context, clauses, entries in blocks
        ],
        list(map(Flaw._make, flaws)),
    )


def read_json(data: bytes, path: Path) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        where = f"{files.display_path(path)}:{error.lineno}:{error.colno}"
        raise UnwaiveError(f"{where}: not valid JSON ({error.msg}); correct it") from None
    except UnicodeDecodeError:
        raise UnwaiveError(
            f"{files.display_path(path)} is not UTF-8, as JSON must be; save it so"
        ) from None
    except (RecursionError, ValueError):
        raise UnwaiveError(
            f"{files.display_path(path)} is nested too deeply or holds a huge number; simplify it"
        ) from None


def read_durations(tree: Tree, path: Path) -> dict[str, float]:
    """pytest-split's file. Real ones have junk keys and values, which are passed over."""
    data = tree.read(path)
    table = read_json(data, path) if data and data.strip() else {}
    if not isinstance(table, dict):
        raise UnwaiveError(
            f"{files.display_path(path)} must be one JSON object from test ids to seconds; write it anew"
        )
    return {
        test: taken
        for test, taken in table.items()
        if type(taken) in (int, float) and 0 <= taken < math.inf
    }
