"""The records of one commit and platform, as one: each shard of a stage gives a record."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

from unwaive import ids
from unwaive.results.coverage import OUTSIDE_TESTS, Contexts, CoverageRecord, contexts_of


class Coverage:
    """Says which contexts entered what. `top` is the repository's top folder."""

    def __init__(self, records: Sequence[CoverageRecord], top: Path) -> None:
        self._records = records
        self._top = top
        self.contexts = [context for record in records for context in record.index.contexts]
        self.everyone: Contexts = (1 << len(self.contexts)) - 1
        self.outside = self.named([OUTSIDE_TESTS])
        self.tests = self.everyone & ~self.outside
        self.entered_in = cache(self._entered_in)

    def named(self, names: Iterable[str]) -> Contexts:
        """The contexts that have just these names."""
        wanted = set(names)
        return contexts_of(n for n, context in enumerate(self.contexts) if context in wanted)

    @cached_property
    def by_function(self) -> dict[str, list[int]]:
        """The numbers of the tests, by their ids without parameters."""
        numbers = defaultdict(list)
        for number, test in enumerate(self.contexts):
            if test != OUTSIDE_TESTS:
                numbers[ids.split(test).function if "[" in test else test].append(number)
        return numbers

    @cached_property
    def recorded_names(self) -> set[str]:
        """Each recorded test, and every name that encloses one."""
        return _with_enclosing(self.contexts)

    @property
    def doubtful(self) -> list[str]:
        """The tests that may have entered more than is on record."""
        return [test for record in self._records for test in record.index.doubtful]

    @property
    def unrecorded(self) -> list[str]:
        """Names within which tests may lack a record. One shard can vouch for another."""
        vouched_for: set[str] = set()
        if len(self._records) > 1:
            for record in self._records:
                index = record.index
                vouched_for |= _with_enclosing(index.contexts).difference(index.unrecorded)
        lacking = (name for record in self._records for name in record.index.unrecorded)
        return [name for name in dict.fromkeys(lacking) if name not in vouched_for]

    def _entered_in(self, file: Path) -> dict[str, Contexts] | None:
        """By qualified name, who entered each function. None unless every record watched it."""
        name = file.relative_to(self._top).as_posix()
        entered: dict[str, Contexts] = defaultdict(int)
        offset = 0
        for record in self._records:
            rows = record.entered_in(name)
            if rows is None:
                return None
            for function, contexts in rows.items():
                entered[function] |= contexts << offset
            offset += len(record.index.contexts)
        return dict(entered)


def _with_enclosing(tests: Iterable[str]) -> set[str]:
    names = set(tests)
    for function in {ids.split(test).function for test in names}:
        names.update(ids.enclosing(function))
    return names
