"""CI stages, and the patterns that name them."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from unwaive.matrix.conditions import Query
from unwaive.settings.schema import StageSettings
from unwaive.util import wildcards
from unwaive.util.files import display_path


class When(StrEnum):
    """At what point CI runs a stage."""

    PRE_MERGE = "pre-merge"
    POST_MERGE = "post-merge"
    ON_DEMAND = "on-demand"


class Stage(NamedTuple):
    """One CI job: a shard of a test list's entries, run on one platform."""

    name: str
    platform: str
    source: str | None  # the file or context that lists its tests; None if it runs them all
    query: Query
    shard: int = 1
    shards: int = 1
    gpus: int = 1
    nodes: int = 1
    when: When = When.PRE_MERGE
    backend: str | None = None
    checks_package: bool = False  # so it runs even when tests are skipped
    marks: str | None = None  # an expression that it gives pytest's -m

    @property
    def family(self) -> str:
        """The name that its shards share."""
        family, is_in_cycle, _ = self.name.rpartition(f"-{self.shard}_of_")
        return family if is_in_cycle else self.name.removesuffix(f"-{self.shard}")

    @property
    def runs_by_default(self) -> bool:
        """Whether a pull request gets it without asking."""
        return self.when is When.PRE_MERGE and self.gpus <= 1

    def as_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "platform": self.platform,
            "family": self.family,
            "shard": self.shard,
            "shards": self.shards,
            "gpus": self.gpus,
            "nodes": self.nodes,
            "when": self.when.value,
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
    without_tests: Sequence[Stage] = ()  # such as a build of the docs; they can only be named


def from_settings(stated: StageSettings, gpu: str | None) -> Iterator[Stage]:
    """A stage for each shard of one `[[stage]]`. `gpu` is what its platform calls its GPU."""
    when = When(stated.when)
    query = {
        "stage": "post_merge" if when is When.POST_MERGE else "pre_merge",
        "gpu": gpu or stated.platform,
        "system_gpu_count": str(stated.gpus),
        **stated.match,
    }
    for shard, name in enumerate(stated.names, 1):
        yield Stage(
            name=name,
            platform=stated.platform,
            source=stated.list,
            query=query,
            shard=shard,
            shards=stated.shards,
            gpus=stated.gpus,
            when=when,
            backend=query.get("backend"),
            marks=stated.marks,
        )


def fits(pattern: str, name: str) -> bool:
    """Whether a stage's name fits a pattern, in which only `*` is special."""
    return wildcards.fits(name, pattern.split("*"))
