"""A stage's entries, narrowed to the tests that a change needs, and what is left to pay."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from unwaive import ids
from unwaive.matrix.stages import Stage
from unwaive.matrix.table import Matrix
from unwaive.matrix.testlists import EVERYTHING, Entry
from unwaive.selection.set_cover import Costs


class Narrowed(NamedTuple):
    """What one family of stages has to run."""

    names: dict[Entry, list[str]]  # by each entry that is needed: what to run in its place
    gpu_seconds: float | None
    shards: int

    @property
    def entries(self) -> list[Entry]:
        return [entry._replace(test=name) for entry, names in self.names.items() for name in names]


def narrow(matrix: Matrix, costs: Costs, stage: Stage, tests: Collection[str]) -> Narrowed:
    """The stage stands for its family."""
    subjects: dict[Entry, list[str]] = defaultdict(list)
    for test in without_enclosed(tests):
        for placement in matrix.known_placements(test):
            if stage in placement.stages:
                entry = placement.entry
                # A command line has options that a narrower name would lose.
                is_kept_whole = ids.has_arguments(entry.test)
                is_same = placement.subject == matrix.rules.canonical(entry.test)
                subjects[entry].append(
                    entry.test if is_kept_whole or is_same else placement.subject
                )
    listed = [placement.entry for placement in matrix.entries_of(stage)]
    names = {entry: without_enclosed(subjects[entry]) for entry in listed if entry in subjects}

    whole_seconds = costs.seconds(stage.family)
    if whole_seconds is None:
        share = len(names) / len(listed) if listed else 0
        return Narrowed(names, gpu_seconds=None, shards=_shards_for(stage, share, names))
    seconds = min(_seconds_of(matrix, listed, names), whole_seconds)
    share = seconds / whole_seconds if whole_seconds else 0
    return Narrowed(names, seconds * stage.gpus, _shards_for(stage, share, names))


def without_enclosed(names: Iterable[str]) -> list[str]:
    """The names that lie within no other."""
    distinct = dict.fromkeys(names)
    if EVERYTHING in distinct:
        return [EVERYTHING]
    return [name for name in distinct if distinct.keys().isdisjoint(ids.enclosing(name)[1:])]


def _seconds_of(matrix: Matrix, listed: list[Entry], names: dict[Entry, list[str]]) -> float:
    """A name with no record takes the stage's mean, but no part takes longer than its whole."""
    of_entries = matrix.estimate([entry.test for entry in listed]) or []
    mean = sum(of_entries) / len(of_entries) if of_entries else 0
    total = 0.0
    for entry, whole in dict(zip(listed, of_entries, strict=True)).items():
        recorded = map(matrix.recorded_seconds, names.get(entry, ()))
        total += min(sum(mean if seconds is None else seconds for seconds in recorded), whole)
    return total


def _shards_for(stage: Stage, share: float, names: dict[Entry, list[str]]) -> int:
    """So many that none is longer than a shard of the whole stage, and none is empty."""
    return max(min(math.ceil(stage.shards * share), sum(map(len, names.values()))), 1)
