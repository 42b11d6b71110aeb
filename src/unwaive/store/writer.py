"""One transaction that adds to the store."""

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
_MAX_REMEMBERED = 200_000
_PASSES_AT_ONCE = 50
_INSERT = "INSERT INTO outcomes (series_id, time, run_id, status, duration, source, detail) VALUES "
_ANY_OUTCOME = "(?, ?, ?, ?, ?, ?, ?)"
# Many rows in a statement, with what they share bound once, is the fastest way into SQLite.
_INSERT_PASSES = "INSERT OR IGNORE INTO outcomes (time, run_id, source, series_id, duration, status, detail) VALUES "
_A_PASS = "(?1, ?2, ?3, ?, ?, 'passed', '')"
# One test twice in one report is a retry, and its first failure tells the most.
_FOLD = """
    ON CONFLICT (series_id, time, run_id) DO UPDATE SET
    status = CASE WHEN excluded.status = 'passed' AND outcomes.status NOT IN ('skipped', 'infrastructure')
                  THEN 'retried'
                  WHEN outcomes.status IN ('passed', 'skipped') THEN excluded.status ELSE outcomes.status END,
    detail = CASE WHEN outcomes.status IN ('passed', 'skipped') THEN excluded.detail ELSE outcomes.detail END
"""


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
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def _as_rows(passes: Passes) -> list[Row]:
    source, tests, seconds = passes
    return [
        Row(test, "passed", taken, source, "") for test, taken in zip(tests, seconds, strict=True)
    ]


class Writer:
    def __init__(self, database: Database, connection: sa.Connection) -> None:
        self._database, self._connection = database, connection
        self._runs: dict[Run, int] = {}
        self._series: dict[str, dict[str, int]] = {}

    def is_new(self, source: str) -> bool:
        """True once for each report or export."""
        statement = self._database.insert(sources).values(key=source).on_conflict_do_nothing()
        return self._connection.scalar(statement.returning(sources.c.key)) is not None

    def add(self, results: Sequence[Outcome], *, is_shared: bool = False) -> None:
        """An outcome that is already there is left as it is."""
        by_run: dict[Run, list[Outcome]] = {}
        for outcome in results:
            by_run.setdefault(outcome.run, []).append(outcome)
        for run, group in by_run.items():
            run_id = self._run_id(run, is_shared)
            numbered = zip(
                self._series_ids(run.platform, [each.test for each in group]), group, strict=True
            )
            rows = [
                (number, o.time, run_id, o.status.value, o.duration, o.source, o.detail)
                for number, o in numbered
            ]
            self._execute(f"{_INSERT}{_ANY_OUTCOME} ON CONFLICT DO NOTHING", rows)

    def add_export(self, export: Export, *, is_shared: bool = False) -> None:
        self.add(export.outcomes, is_shared=is_shared)
        for (platform, revision), cases in export.expansions.items():
            self.add_expansions(platform, revision, cases)

    def add_reported(
        self, run: Run, time: float, rows: Sequence[Row], passes: Sequence[Passes], seen: set[int]
    ) -> None:
        """One batch of a report. `seen` is the caller's to keep between the batches of one run."""
        if run not in self._runs:
            self._runs[run] = self._run_id(run, False)
        run_id = self._runs[run]
        passed = self._series_ids(
            run.platform, [*chain.from_iterable(tests for _, tests, _ in passes)]
        )
        others = self._series_ids(run.platform, [row[0] for row in rows])
        without_repeats = len(seen) + len(passed) + len(others)
        seen.update(passed, others)
        if self._database.is_sqlite and len(seen) == without_repeats:
            self._add_passes(run_id, time, passes, iter(passed))
        else:
            rows, others = [*chain.from_iterable(map(_as_rows, passes)), *rows], passed + others
        values = [
            (series_id, time, run_id, *row[1:]) for series_id, row in zip(others, rows, strict=True)
        ]
        self._execute(_INSERT + _ANY_OUTCOME + _FOLD, values)

    def _add_passes(
        self, run_id: int, time: float, passes: Sequence[Passes], series_ids: Iterator[int]
    ) -> None:
        by_size = defaultdict(list)
        for source, _, seconds in passes:
            pairs = seconds * 2
            pairs[::2], pairs[1::2] = islice(series_ids, len(seconds)), seconds
            for start in range(0, len(pairs), 2 * _PASSES_AT_ONCE):
                some = pairs[start : start + 2 * _PASSES_AT_ONCE]
                by_size[len(some) // 2].append((time, run_id, source, *some))
        for size, values in by_size.items():
            self._execute(_INSERT_PASSES + ", ".join([_A_PASS] * size), values)

    def excuse(self, run: Run) -> None:
        """The run was broken as a whole, so its failures say nothing about the tests."""
        innocent = [Status.PASSED.value, Status.SKIPPED.value]
        failures = outcomes.update().where(
            outcomes.c.run_id == self._run_id(run, False), outcomes.c.status.not_in(innocent)
        )
        self._connection.execute(failures.values(status=Status.INFRASTRUCTURE.value))

    def add_expansions(
        self, platform: str, revision: Revision, cases: Mapping[str, Sequence[str]]
    ) -> None:
        statement = self._database.insert(expansions)
        statement = statement.on_conflict_do_update(
            index_elements=list(expansions.primary_key), set_={"tests": statement.excluded.tests}
        )
        if cases:
            where = {"platform": platform, "commit": revision.commit, "changes": revision.changes}
            self._connection.execute(
                statement,
                [{**where, "name": name, "tests": tests} for name, tests in cases.items()],
            )

    def _execute(self, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Past SQLAlchemy's handling of each row, which would take as long as the rest of an ingest."""
        if rows:
            self._connection.exec_driver_sql(
                statement if self._database.is_sqlite else statement.replace("?", "%s"), rows
            )

    def _run_id(self, run: Run, is_shared: bool) -> int:
        update = (
            runs.update()
            .filter_by(key=run.key)
            .values(is_shared=runs.c.is_shared if is_shared else False)
        )
        values = {
            "key": run.key,
            "platform": run.platform,
            "environment": run.environment,
            "setting": run.mode.value,
        }
        insert = runs.insert().values(
            **values, commit=run.revision.commit, changes=run.revision.changes, is_shared=is_shared
        )
        known = self._connection.scalar(update.returning(runs.c.id))
        return int(known or self._connection.execute(insert.returning(runs.c.id)).scalar_one())

    def _series_ids(self, platform: str, tests: list[str]) -> list[int]:
        """New ones are numbered in the order of the run, so that the next run walks through the file in order."""
        known = self._series.setdefault(platform, {})
        with suppress(KeyError):
            return list(map(known.__getitem__, tests))
        if len(known) > _MAX_REMEMBERED:
            known.clear()
        for batch in batches(dict.fromkeys(filterfalse(known.__contains__, tests))):
            query = sa.select(series.c.test, series.c.id).where(
                series.c.platform == platform, series.c.test.in_(batch)
            )
            known |= {row.test: row.id for row in self._connection.execute(query)}
            if new := [(test, platform) for test in batch if test not in known]:
                self._execute("INSERT INTO series (test, platform) VALUES (?, ?)", new)
                known |= {row.test: row.id for row in self._connection.execute(query)}
        return [known[test] for test in tests]
