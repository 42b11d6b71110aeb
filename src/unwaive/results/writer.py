"""One transaction that adds to the store."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse, islice
from typing import Any, TypeVar

import sqlalchemy as sa

from unwaive.results.database import Database
from unwaive.results.export import Export
from unwaive.results.outcome import Outcome, Revision, Run, Status
from unwaive.results.schema import expansions, outcomes, runs, series, sources

T = TypeVar("T")
# Test, status, duration, source and detail.
Row = tuple[str, str, float, str, str]
_MOST_REMEMBERED = 200_000
_ROWS_AT_ONCE = 32
_INSERT = "INSERT INTO outcomes (series_id, time, run_id, status, duration, source, detail) VALUES "
_ANY_OUTCOME = "(?, ?, ?, ?, ?, ?, ?)"
# One test twice in one report is a retry, and its first failure tells the most.
_FOLD = """
    ON CONFLICT (series_id, time, run_id) DO UPDATE SET
    status = CASE WHEN excluded.status = 'passed' AND outcomes.status NOT IN ('skipped', 'infrastructure')
                  THEN 'retried'
                  WHEN outcomes.status IN ('passed', 'skipped') THEN excluded.status ELSE outcomes.status END,
    detail = CASE WHEN outcomes.status IN ('passed', 'skipped') THEN excluded.detail ELSE outcomes.detail END
"""


def batches(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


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
            run_id, known = self._run_id(run, is_shared), self._series_ids(run.platform, [each.test for each in group])
            rows = [(known[o.test], o.time, run_id, o.status.value, o.duration, o.source, o.detail) for o in group]
            self._execute(f"{_INSERT}{_ANY_OUTCOME} ON CONFLICT DO NOTHING", rows)

    def add_export(self, export: Export, *, is_shared: bool = False) -> None:
        self.add(export.outcomes, is_shared=is_shared)
        for (platform, revision), cases in export.expansions.items():
            self.add_expansions(platform, revision, cases)

    def add_reported(self, run: Run, time: float, rows: Sequence[Row], seen: set[int]) -> None:
        """`seen` is the caller's to keep between the batches of one run."""
        if run not in self._runs:
            self._runs[run] = self._run_id(run, False)
        values: list[Any] = list(chain.from_iterable(rows))
        run_id, known, before = self._runs[run], self._series_ids(run.platform, values[::5]), len(seen)
        values[::5] = map(known.__getitem__, values[::5])
        seen.update(values[::5])
        # With no repeats to fold, SQLite takes many rows in a statement, which is faster.
        if self._database.is_sqlite and len(seen) == before + len(rows):
            whole, step = 5 * (len(rows) - len(rows) % _ROWS_AT_ONCE), 5 * _ROWS_AT_ONCE
            many = ", ".join([f"(?, {time!r}, {run_id}, ?, ?, ?, ?)"] * _ROWS_AT_ONCE)
            statement = _INSERT.replace("INSERT", "INSERT OR IGNORE") + many
            self._execute(statement, [tuple(values[at : at + step]) for at in range(0, whole, step)])
            rows = rows[whole // 5 :]
        self._execute(_INSERT + _ANY_OUTCOME + _FOLD, [(known[test], time, run_id, *rest) for test, *rest in rows])

    def excuse(self, run: Run) -> None:
        """The run was broken as a whole, so its failures say nothing about the tests."""
        innocent = [Status.PASSED.value, Status.SKIPPED.value]
        failures = outcomes.update().where(
            outcomes.c.run_id == self._run_id(run, False), outcomes.c.status.not_in(innocent)
        )
        self._connection.execute(failures.values(status=Status.INFRASTRUCTURE.value))

    def add_expansions(self, platform: str, revision: Revision, cases: Mapping[str, Sequence[str]]) -> None:
        statement = self._database.insert(expansions)
        statement = statement.on_conflict_do_update(
            index_elements=list(expansions.primary_key), set_={"tests": statement.excluded.tests}
        )
        if cases:
            where = {"platform": platform, **revision._asdict()}
            self._connection.execute(
                statement, [{**where, "name": name, "tests": tests} for name, tests in cases.items()]
            )

    def _execute(self, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Past SQLAlchemy's handling of each row, which would take as long as the rest of an ingest."""
        if rows:
            self._connection.exec_driver_sql(
                statement if self._database.is_sqlite else statement.replace("?", "%s"), rows
            )

    def _run_id(self, run: Run, is_shared: bool) -> int:
        update = runs.update().filter_by(key=run.key).values(is_shared=runs.c.is_shared if is_shared else False)
        values = {
            "key": run.key,
            "platform": run.platform,
            "environment": run.environment,
            "setting": run.setting.value,
        }
        insert = runs.insert().values(**values, **run.revision._asdict(), is_shared=is_shared)
        known = self._connection.scalar(update.returning(runs.c.id))
        return int(known or self._connection.execute(insert.returning(runs.c.id)).scalar_one())

    def _series_ids(self, platform: str, tests: list[str]) -> dict[str, int]:
        """New ones are numbered in the order of the run, so that the next run walks through the file in order."""
        known = self._series.setdefault(platform, {})
        if len(known) > _MOST_REMEMBERED:
            known.clear()
        for batch in batches(dict.fromkeys(filterfalse(known.__contains__, tests))):
            query = sa.select(series.c.test, series.c.id).where(series.c.platform == platform, series.c.test.in_(batch))
            known |= {row.test: row.id for row in self._connection.execute(query)}
            if new := [(test, platform) for test in batch if test not in known]:
                self._execute("INSERT INTO series (test, platform) VALUES (?, ?)", new)
                known |= {row.test: row.id for row in self._connection.execute(query)}
        return known
