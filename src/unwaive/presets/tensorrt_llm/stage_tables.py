"""The stage tables of `L0_Test.groovy` and `test_stage_configs.json`."""

from pathlib import Path
from typing import Any

from unwaive.matrix.reading import CANNOT_OPEN, read_json
from unwaive.matrix.stages import Unread
from unwaive.presets.tensorrt_llm.groovy import from_groovy
from unwaive.presets.tensorrt_llm.stage_rows import (
    MAX_SHARDS,
    MAX_STAGES,
    StageRow,
    StageRows,
    shard_name,
)
from unwaive.util import files
from unwaive.util.errors import UnwaiveError
from unwaive.util.tree import Tree

_GROOVY_SCRIPT = "jenkins/L0_Test.groovy"
_JSON_TABLE = "jenkins/scripts/test_stage_configs.json"


def read_tables(root: Path, tree: Tree) -> StageRows:
    """The rows of both files. A checkout with the JSON table keeps its sanity checks in Groovy."""
    rows: list[StageRow] = []
    unread: list[Unread] = []
    script = StageRows(rows=[], unread=[])
    for path in (root / _JSON_TABLE, root / _GROOVY_SCRIPT):
        data = tree.read(path)
        if data is None and path.name in (tree.names(path.parent) or ()):
            unread.append(Unread(path, line=1, column=1, message=CANNOT_OPEN))
        if not data:
            continue
        try:
            if path.suffix == ".json":
                rows += from_json(data, path)
            else:
                text, _ = files.decode(data, path)
                script = from_groovy(text, path, only_sanity=bool(rows))
                rows += script.rows
                unread += script.unread
        except UnwaiveError as error:
            unread.append(Unread(path, line=1, column=1, message=str(error)))
    return script._replace(rows=rows, unread=unread)


def from_json(data: bytes, path: Path) -> list[StageRow]:
    """The rows of the JSON table, which has one item for each family."""
    table = read_json(data, path)
    rows: list[StageRow] = []
    file_name = files.display_path(path)
    where = file_name
    try:
        for number, item in enumerate(table["configs"], 1):
            where = f"{file_name}: item {number}"
            if len(rows) > MAX_STAGES:
                raise ValueError("too many stages")
            rows += _rows_of_family(item)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise UnwaiveError(
            f"{where}: `configs` must be a list whose items each have "
            f"`name`, `testDB` and a number `splits` of at most {MAX_SHARDS}; correct it"
        ) from None
    return rows


def _rows_of_family(item: dict[str, Any]) -> list[StageRow]:
    shards = int(item["splits"])
    if shards > MAX_SHARDS:
        raise ValueError("too many shards")
    gpus = int(item.get("gpuCount", 1))
    nodes = int(item.get("nodeCount", 1))
    return [
        StageRow(
            name=shard_name(str(item["name"]), shard),
            context=str(item["testDB"]),
            shard=shard,
            shards=shards,
            gpus=gpus,
            nodes=nodes,
            is_arm=item.get("arch") == "SBSA",
            uses_sbatch=nodes > 1 or bool(item.get("runWithSbatch")),
        )
        for shard in range(1, shards + 1)
    ]
