"""One transaction that adds to the store.

Adding a report is a hot path, of up to a million cases. So outcomes go to the driver as plain SQL,
and the work for each pass is left to `map`, `chain` and slices, which loop in C.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, filterfalse, islice
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from unwaive.results.export import Export
from unwaive.results.outcome import Outcome, Revision, Run, Status
from unwaive.store.database import Database
from unwaive.store.schema import expansions, outcomes, runs, series, sources

T = TypeVar("T")

_MAX_REMEMBERED_SERIES = 200_000

_INSERT_OUTCOME = """
    INSERT INTO outcomes (series_id, time, run_id, status, duration, source, detail)
    VALUES (?, ?, ?, ?, ?, ?, ?)
"""
_KEEP_EXISTING = "ON CONFLICT DO NOTHING"
# One test twice in one report is a retry, and its first failure tells the most.
_MERGE_AS_RETRY = """
    ON CONFLICT (series_id, time, run_id) DO UPDATE SET
    status = CASE
        WHEN excluded.status = 'passed' AND outcomes.status NOT IN ('skipped', 'infrastructure')
            THEN 'retried'
        WHEN outcomes.status IN ('passed', 'skipped') THEN excluded.status
        ELSE outcomes.status
    END,
    detail = CASE
        WHEN outcomes.status IN ('passed', 'skipped') THEN excluded.detail
        ELSE outcomes.detail
    END
"""

# Many rows in a statement, with what they share bound once, is the fastest way into SQLite.
_INSERT_PASSES = """
    INSERT OR IGNORE INTO outcomes (time, run_id, source, series_id, duration, status, detail)
    VALUES
"""
_ONE_PASS = "(?1, ?2, ?3, ?, ?, 'passed', '')"
_PASSES_PER_STATEMENT = 50


class Row(NamedTuple):
    """One outcome from a report, without the run and the time that all of them share."""

    test: str
    status: str
    duration: float
    source: str
    detail: str


class Passes(NamedTuple):
    """Plain passes of the tests in one file, as columns: most of a report is stored this way."""

    source: str
    tests: list[str]
    durations: list[float]


def batches(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """The items in lists that are short enough to be the parameters of one statement."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


class Writer:
    """Adds outcomes and expansions within a transaction that `Store.writing` has begun."""

    def __init__(self, database: Database, connection: sa.Connection) -> None:
        self._database = database
        self._connection = connection
        self._reported_run_ids: dict[Run, int] = {}
        self._known_series: dict[str, dict[str, int]] = defaultdict(dict)  # by platform and test

    def is_new(self, source: str) -> bool:
        """Notes that a report or export has been read, and tells whether this is the first time."""
        insert = self._database.insert(sources).values(key=source).on_conflict_do_nothing()
        return self._connection.scalar(insert.returning(sources.c.key)) is not None

    def add(self, results: Sequence[Outcome], *, is_shared: bool = False) -> None:
        """Adds outcomes. One that is already there is left as it is."""
        by_run: dict[Run, list[Outcome]] = defaultdict(list)
        for outcome in results:
            by_run[outcome.run].append(outcome)
        for run, its_outcomes in by_run.items():
            self._add_run(run, its_outcomes, is_shared=is_shared)

    def _add_run(self, run: Run, results: list[Outcome], *, is_shared: bool) -> None:
        run_id = self._save_run(run, is_shared=is_shared)
        series_ids = self._series_ids(run.platform, [outcome.test for outcome in results])
        values = []
        for series_id, outcome in zip(series_ids, results, strict=True):
            key = (series_id, outcome.time, run_id)
            status = outcome.status.value
            values.append((*key, status, outcome.duration, outcome.source, outcome.detail))
        self._execute_many(_INSERT_OUTCOME + _KEEP_EXISTING, values)

    def add_export(self, export: Export, *, is_shared: bool = False) -> None:
        self.add(export.outcomes, is_shared=is_shared)
        for (platform, revision), tests_by_name in export.expansions.items():
            self.add_expansions(platform, revision, tests_by_name)

    def add_reported(
        self, run: Run, time: float, rows: Sequence[Row], passes: Sequence[Passes], seen: set[int]
    ) -> None:
        """Adds one batch of a report.

        `seen` holds the series that the run has had so far. The caller starts it empty, and keeps
        it between the batches of one run.
        """
        if run not in self._reported_run_ids:
            self._reported_run_ids[run] = self._save_run(run, is_shared=False)
        run_id = self._reported_run_ids[run]

        passed_tests = list(chain.from_iterable(tests for _, tests, _ in passes))
        series_of_passes = self._series_ids(run.platform, passed_tests)
        series_of_rows = self._series_ids(run.platform, [test for test, *_ in rows])

        size_without_repeats = len(seen) + len(series_of_passes) + len(series_of_rows)
        seen.update(series_of_passes, series_of_rows)
        has_repeats = len(seen) < size_without_repeats

        # The quick way is written for SQLite, and cannot merge a retry with its first attempt.
        if self._database.is_sqlite and not has_repeats:
            self._insert_passes(run_id, time, passes, series_of_passes)
        else:
            self._insert_rows(run_id, time, _as_rows(passes), series_of_passes)
        self._insert_rows(run_id, time, rows, series_of_rows)

    def _insert_rows(
        self, run_id: int, time: float, rows: Iterable[Row], series_ids: list[int]
    ) -> None:
        values = [
            (series_id, time, run_id, status, duration, source, detail)
            for series_id, (_, status, duration, source, detail) in zip(
                series_ids, rows, strict=True
            )
        ]
        self._execute_many(_INSERT_OUTCOME + _MERGE_AS_RETRY, values)

    def _insert_passes(
        self, run_id: int, time: float, passes: Sequence[Passes], series_ids: list[int]
    ) -> None:
        remaining_ids = iter(series_ids)
        step = 2 * _PASSES_PER_STATEMENT
        # Statements with the same number of passes have the same text, and so go together.
        values_by_count = defaultdict(list)
        for source, _, durations in passes:
            pairs = _interleave(islice(remaining_ids, len(durations)), durations)
            for start in range(0, len(pairs), step):
                some_pairs = pairs[start : start + step]
                count = len(some_pairs) // 2
                values_by_count[count].append((time, run_id, source, *some_pairs))
        for count, values in values_by_count.items():
            self._execute_many(_INSERT_PASSES + ", ".join([_ONE_PASS] * count), values)

    def excuse(self, run: Run) -> None:
        """Turns a run's failures into infrastructure faults.

        This is for a run that was broken as a whole, whose failures say nothing about the tests.
        """
        run_id = self._save_run(run, is_shared=False)
        update = (
            outcomes.update()
            .where(outcomes.c.run_id == run_id)
            .where(outcomes.c.status.not_in([Status.PASSED.value, Status.SKIPPED.value]))
            .values(status=Status.INFRASTRUCTURE.value)
        )
        self._connection.execute(update)

    def add_expansions(
        self, platform: str, revision: Revision, cases: Mapping[str, Sequence[str]]
    ) -> None:
        """Notes the tests behind each name in `cases`, in place of any that were noted before."""
        if not cases:
            return
        insert = self._database.insert(expansions)
        upsert = insert.on_conflict_do_update(
            index_elements=list(expansions.primary_key), set_={"tests": insert.excluded.tests}
        )
        origin = {"platform": platform, "commit": revision.commit, "changes": revision.changes}
        values = [{**origin, "name": name, "tests": tests} for name, tests in cases.items()]
        self._connection.execute(upsert, values)

    def _execute_many(self, statement: str, values: Sequence[tuple[object, ...]]) -> None:
        """Runs the statement for each tuple, straight on the driver.

        SQLAlchemy's handling of each row would take as long as the rest of an ingest.
        """
        if not values:
            return
        if not self._database.is_sqlite:
            statement = statement.replace("?", "%s")
        self._connection.exec_driver_sql(statement, values)

    def _save_run(self, run: Run, *, is_shared: bool) -> int:
        """Adds the run if it is new, and gives its id.

        A known run stays shared only if what is being added to it is shared too.
        """
        stays_shared = runs.c.is_shared if is_shared else False
        update = runs.update().filter_by(key=run.key).values(is_shared=stays_shared)
        if known_id := self._connection.scalar(update.returning(runs.c.id)):
            return int(known_id)
        insert = runs.insert().values(
            key=run.key,
            platform=run.platform,
            commit=run.revision.commit,
            changes=run.revision.changes,
            environment=run.environment,
            setting=run.mode.value,
            is_shared=is_shared,
        )
        return int(self._connection.execute(insert.returning(runs.c.id)).scalar_one())

    def _series_ids(self, platform: str, tests: list[str]) -> list[int]:
        """The id of each test's series, which is added if it is new.

        New ones are numbered in the order of the run, so that the next run walks through the
        database's file in order.
        """
        known = self._known_series[platform]
        with suppress(KeyError):  # From the second report on, all are usually known.
            return list(map(known.__getitem__, tests))
        if len(known) > _MAX_REMEMBERED_SERIES:
            known.clear()
        unknown_tests = dict.fromkeys(filterfalse(known.__contains__, tests))
        for batch in batches(unknown_tests):
            known |= self._find_series(platform, batch)
            new_series = [(test, platform) for test in batch if test not in known]
            if new_series:
                self._execute_many("INSERT INTO series (test, platform) VALUES (?, ?)", new_series)
                known |= self._find_series(platform, batch)
        return [known[test] for test in tests]

    def _find_series(self, platform: str, tests: list[str]) -> dict[str, int]:
        query = sa.select(series.c.test, series.c.id).where(
            series.c.platform == platform, series.c.test.in_(tests)
        )
        return {row.test: row.id for row in self._connection.execute(query)}


def _as_rows(passes: Iterable[Passes]) -> Iterator[Row]:
    status = Status.PASSED.value
    for source, tests, durations in passes:
        for test, duration in zip(tests, durations, strict=True):
            yield Row(test, status, duration, source, "")


def _interleave(series_ids: Iterable[int], durations: list[float]) -> list[float]:
    """The first id, the first duration, the second id, and so on."""
    pairs = [0.0] * (2 * len(durations))
    pairs[::2] = series_ids
    pairs[1::2] = durations
    return pairs
