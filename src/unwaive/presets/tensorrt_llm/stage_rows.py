"""The rows of a stage table, in whichever language it is written."""

from typing import NamedTuple

from unwaive.matrix.stages import Unread

MAX_SHARDS = 1000
MAX_STAGES = 100_000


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
