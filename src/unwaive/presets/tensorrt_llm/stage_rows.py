"""The rows of a stage table, in whichever language it is written."""

from collections.abc import Sequence
from typing import NamedTuple

from unwaive.matrix.stages import Unread

MAX_SHARDS = 1000
MAX_STAGES = 100_000
CPU_MARK = "cpu_only"  # of the unit tests that CPU stages run


class StageRow(NamedTuple):
    """What a table says about one stage. Its name says the rest."""

    name: str
    context: str  # of the test lists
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
    without_tests: Sequence[StageRow] = ()  # stages that run a script of their own
    splits_by_mark: bool = False  # whether GPU stages leave out what CPU stages run


def shard_name(family: str, shard: int) -> str:
    """A family that takes turns over several builds is written like `NAME-{split}_of_8`."""
    return family.replace("{split}", str(shard)) if "{split}" in family else f"{family}-{shard}"
