"""The memory of the proof rule."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from unwaive.lists import ids
from unwaive.results.database import Database
from unwaive.results.outcome import Outcome, Revision, Run, Setting, Status
from unwaive.results.schema import expansions, outcomes, runs, series

T = TypeVar("T")
_BATCH = 500


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    everything = list(items)
    return (everything[start : start + _BATCH] for start in range(0, len(everything), _BATCH))


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._runs: dict[int, Run] = {}

    def close(self) -> None:
        self._database.close()

    def record(self, results: Sequence[Outcome]) -> None:
        """All or nothing. An outcome that is already there is left as it is."""
        results = [outcome for outcome in results if outcome.status is not Status.BLOCKED]
        if not results:
            return
        with self._database.writing() as connection:
            run_ids = {run: _run_id(connection, run) for run in {outcome.run for outcome in results}}
            series_ids = _series_ids(connection, {(outcome.test, outcome.run.platform) for outcome in results})
            rows = [
                {
                    "series_id": series_ids[outcome.test, outcome.run.platform],
                    "time": outcome.time,
                    "run_id": run_ids[outcome.run],
                    "status": outcome.status.value,
                    "duration": outcome.duration,
                    "source": outcome.source,
                    "detail": outcome.detail,
                }
                for outcome in results
            ]
            connection.execute(insert(outcomes).on_conflict_do_nothing(), rows)

    def history(self, tests: Iterable[str], most: int) -> dict[tuple[str, str], list[Outcome]]:
        """The latest outcomes by test and platform, oldest first."""
        latest = (
            sa.select(*outcomes.c["status", "run_id", "time", "duration", "source", "detail"])
            .where(outcomes.c.series_id == sa.bindparam("series"))
            .order_by(outcomes.c.time.desc(), outcomes.c.run_id.desc())
            .limit(most)
        )
        found = {}
        with self._database.reading() as connection:
            for series_id, test, platform in _series_of(connection, tests):
                rows = connection.execute(latest, {"series": series_id}).all()
                self._load_runs(connection, {row.run_id for row in rows})
                found[test, platform] = [
                    Outcome(test, Status(status), self._runs[run_id], *rest) for status, run_id, *rest in reversed(rows)
                ]
        return found

    def _load_runs(self, connection: sa.Connection, wanted: set[int]) -> None:
        for batch in _batches(wanted - self._runs.keys()):
            for row in connection.execute(sa.select(runs).where(runs.c.id.in_(batch))):
                revision = Revision(row.commit, row.changes)
                self._runs[row.id] = Run(row.key, row.platform, revision, row.environment, Setting(row.setting))

    def record_expansions(self, platform: str, revision: Revision, cases: Mapping[str, Sequence[str]]) -> None:
        where = {"platform": platform, **revision._asdict()}
        statement = insert(expansions)
        statement = statement.on_conflict_do_update(expansions.primary_key, set_={"tests": statement.excluded.tests})
        if cases:
            with self._database.writing() as connection:
                connection.execute(
                    statement, [{**where, "name": name, "tests": tests} for name, tests in cases.items()]
                )

    def tests_within(self, name: str, platform: str) -> list[str]:
        query = sa.select(series.c.test).where(series.c.platform == platform, series.c.test.between(name, f"{name}\\"))
        with self._database.reading() as connection:
            return [test for test in connection.scalars(query) if ids.contains(name, test)]

    def expansions(self, commits: Sequence[str], changes: str) -> dict[tuple[str, str], list[str]]:
        """The tests behind each name, by name and platform."""
        query = sa.select(*expansions.c["name", "platform", "tests"]).filter_by(changes=changes)
        query = query.where(expansions.c.commit.in_(commits))
        with self._database.reading() as connection:
            return {(name, platform): tests for name, platform, tests in connection.execute(query)}


def _run_id(connection: sa.Connection, run: Run) -> int:
    values = {"platform": run.platform, "environment": run.environment, "setting": run.setting.value}
    connection.execute(insert(runs).on_conflict_do_nothing(), {"key": run.key, **run.revision._asdict(), **values})
    return int(connection.execute(sa.select(runs.c.id).where(runs.c.key == run.key)).scalar_one())


def _series_of(connection: sa.Connection, tests: Iterable[str]) -> list[Any]:
    return [
        row for batch in _batches(tests) for row in connection.execute(series.select().where(series.c.test.in_(batch)))
    ]


def _series_ids(connection: sa.Connection, keys: set[tuple[str, str]]) -> dict[tuple[str, str], int]:
    connection.execute(insert(series).on_conflict_do_nothing(), [{"test": t, "platform": p} for t, p in sorted(keys)])
    return {(test, platform): key for key, test, platform in _series_of(connection, {test for test, _ in keys})}
