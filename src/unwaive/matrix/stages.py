"""CI stages, and the patterns that name them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from unwaive.matrix.conditions import Query
from unwaive.settings.schema import StageSettings
from unwaive.util.files import display_path


class Stage(NamedTuple):
    name: str
    platform: str
    # The file or context that lists its tests; None if it runs them all.
    source: str | None
    query: Query
    shard: int = 1
    shards: int = 1
    gpus: int = 1
    nodes: int = 1
    when: str = "pre-merge"  # or "post-merge", or "on-demand"
    backend: str | None = None
    checks_package: bool = False  # so it runs even when tests are skipped

    @property
    def family(self) -> str:
        """The name that its shards share."""
        return self.name.removesuffix(f"-{self.shard}")

    @property
    def runs_by_default(self) -> bool:
        return self.when == "pre-merge" and self.gpus <= 1

    def as_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "platform": self.platform,
            "family": self.family,
            "shard": self.shard,
            "shards": self.shards,
            "gpus": self.gpus,
            "nodes": self.nodes,
            "when": self.when,
            "list": self.source,
        }


class Unread(NamedTuple):
    """A stage table or test list that could not be read, wholly or in part."""

    path: Path
    line: int
    column: int
    message: str

    def __str__(self) -> str:
        place = f"{display_path(self.path)}:{self.line}:{self.column}"
        return f"{place}: {self.message}; until then, what runs there is not known"


class StageTable(NamedTuple):
    """The stages that could be read, and what could not."""

    stages: list[Stage]
    unread: list[Unread]


def from_settings(stated: StageSettings, gpu: str | None) -> Iterator[Stage]:
    query = {
        "stage": "post_merge" if stated.when == "post-merge" else "pre_merge",
        "gpu": gpu or stated.platform,
        "system_gpu_count": str(stated.gpus),
        **stated.match,
    }
    for shard, name in enumerate(stated.names, 1):
        details = shard, stated.shards, stated.gpus, 1, stated.when, query.get("backend")
        yield Stage(name, stated.platform, stated.list, query, *details)


def fits(pattern: str, name: str) -> bool:
    """Only `*` is special. Each piece is sought once, so no pattern can take long."""
    first, *pieces = re.split(r"\*+", pattern)
    if not pieces:
        return name == pattern
    position = len(first)
    for piece in pieces[:-1]:
        if (position := name.find(piece, position)) < 0:
            return False
        position += len(piece)
    return name.startswith(first) and name[position:].endswith(pieces[-1])
