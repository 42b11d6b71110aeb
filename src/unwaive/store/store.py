"""The outcomes on record, which the proof rule judges by."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import sqlalchemy as sa

from unwaive import ids
from unwaive.results.export import Expansions, Export
from unwaive.results.outcome import Outcome, Revision, Run, RunMode, Status
from unwaive.store.database import Database
from unwaive.store.schema import expansions, outcomes, runs, series, sources
from unwaive.store.writer import Writer, batches

# Quicker than calling `Status`, which would be done for every row.
_STATUS_BY_VALUE = {status.value: status for status in Status}
_OUTCOME_COLUMNS = outcomes.c["status", "run_id", "time", "duration", "source", "detail"]
_NEWEST_FIRST = (outcomes.c.time.desc(), outcomes.c.run_id.desc())
_NEITHER_PASS_NOR_FAILURE = (Status.SKIPPED, Status.STOPPED, Status.INFRASTRUCTURE)


class PastResults(NamedTuple):
    """The record of one test on one platform, oldest first."""

    recent: list[Outcome]
    earlier: Sequence[bool] = ()  # of these it is only known whether each passed
    is_cut: bool = False  # whether `recent` reached its limit


class Store:
    """Reads and writes outcomes, and the tests that waivers' names stood for."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._runs: dict[int, Run] = {}  # by id, as far as they have been needed

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        """A writer for one transaction: all that it adds is stored, or nothing."""
        with self._database.writing() as connection:
            yield Writer(self._database, connection)

    def record(self, results: Sequence[Outcome]) -> None:
        """Stores the outcomes, except the blocked ones."""
        storable = [outcome for outcome in results if outcome.status is not Status.BLOCKED]
        if storable:
            with self.writing() as writer:
                writer.add(storable)

    def records(
        self,
        tests: Iterable[str],
        recent: int,
        earlier: int = 0,
        counts: Callable[[Run], bool] = lambda _: True,
    ) -> dict[tuple[str, str], PastResults]:
        """The past results of the tests, by test and platform.

        Each has up to `recent` whole outcomes, and up to `earlier` passes and failures before
        those. Of the earlier ones, only those are kept whose run `counts`.
        """
        with self._database.reading() as connection:
            reader = _RecordReader(connection, self._runs, recent, earlier, counts)
            return {
                (row.test, row.platform): reader.read(row.id, row.test)
                for row in _series_of(connection, tests)
            }

    def tests_within(self, name: str, platform: str) -> list[str]:
        """The tests on record for the platform that the name stands for."""
        # SQLite can use its index only for a range, and PostgreSQL's order depends on the locale.
        starts_with_name: sa.ColumnElement[bool]
        if self._database.is_sqlite:
            # A backslash sorts just after "[", and so after all that can follow the name.
            starts_with_name = series.c.test.between(name, f"{name}\\")
        else:
            starts_with_name = series.c.test.startswith(name, autoescape=True)
        query = sa.select(series.c.test).where(series.c.platform == platform, starts_with_name)
        with self._database.reading() as connection:
            return [test for test in connection.scalars(query) if ids.contains(name, test)]

    def expansions(self, commits: Sequence[str], changes: str) -> dict[tuple[str, str], list[str]]:
        """The tests behind each name, by name and platform."""
        query = (
            sa.select(*expansions.c["name", "platform", "tests"])
            .where(expansions.c.changes == changes)
            .where(expansions.c.commit.in_(commits))
        )
        with self._database.reading() as connection:
            return {(name, platform): tests for name, platform, tests in connection.execute(query)}

    def sources(self, keys: Iterable[str]) -> set[str]:
        """Of these keys of reports and exports, the ones that have been read."""
        known: set[str] = set()
        with self._database.reading() as connection:
            for batch in batches(keys):
                query = sa.select(sources.c.key).where(sources.c.key.in_(batch))
                known.update(connection.scalars(query))
        return known

    def export(self, *, only_unshared: bool) -> Export:
        """All outcomes, oldest first; or only those of the runs that the shared ref lacks."""
        run_ids = sa.select(runs.c.id)
        if only_unshared:
            run_ids = run_ids.where(sa.not_(runs.c.is_shared))
        query = (
            sa.select(series.c.test, *_OUTCOME_COLUMNS)
            .join_from(outcomes, series)
            .where(outcomes.c.run_id.in_(run_ids))
            .order_by(outcomes.c.time)
        )
        with self._database.reading() as connection:
            # No index finds outcomes by their run, so the scan is worth avoiding.
            if connection.scalar(run_ids.limit(1)) is None:
                return Export([], {})
            rows = connection.execute(query).all()
            _load_runs(connection, {row.run_id for row in rows}, self._runs)
            results = [
                Outcome(test, _STATUS_BY_VALUE[status], self._runs[run_id], *other_columns)
                for test, status, run_id, *other_columns in rows
            ]
            return Export(results, _expansions_for(connection, results))

    def mark_shared(self, export: Export) -> None:
        """Notes that the export's runs are on the shared ref."""
        keys = {outcome.run.key for outcome in export.outcomes}
        update = runs.update().values(is_shared=True)
        with self._database.writing() as connection:
            for batch in batches(keys):
                connection.execute(update.where(runs.c.key.in_(batch)))

    def prune(self, before: float, is_kept: Callable[[str], bool]) -> int:
        """Deletes the older outcomes of the tests that are not kept, and gives their number."""
        delete_old = outcomes.delete().where(outcomes.c.time < before)
        deleted = 0
        with self._database.writing() as connection:
            all_series = connection.execute(series.select())
            series_ids = [row.id for row in all_series if not is_kept(row.test)]
            for batch in batches(series_ids):
                delete = delete_old.where(outcomes.c.series_id.in_(batch))
                deleted += connection.execute(delete).rowcount
            _delete_unused(connection)
        return deleted


class _RecordReader:
    """Reads one test's past results after another, with the arguments of `Store.records`.

    The earlier results come as one string of marks, so a long record costs little more. A mark is
    the id of the run, negated for a failure.
    """

    def __init__(
        self,
        connection: sa.Connection,
        known_runs: dict[int, Run],
        recent: int,
        earlier: int,
        counts: Callable[[Run], bool],
    ) -> None:
        self._connection = connection
        self._runs = known_runs
        self._recent = recent
        self._counts = counts
        self._recent_query = _select_newest(*_OUTCOME_COLUMNS).limit(recent)
        self._marks_query = _select_marks(earlier)
        # Tests share runs, so each mark is worked out once. None: its run does not count.
        self._passed_by_mark: dict[str, bool | None] = {}

    def read(self, series_id: int, test: str) -> PastResults:
        recent = self._read_recent(series_id, test)
        is_cut = len(recent) == self._recent
        earlier = self._read_earlier(series_id, before=recent[0].time) if is_cut else []
        return PastResults(recent, earlier, is_cut)

    def _read_recent(self, series_id: int, test: str) -> list[Outcome]:
        rows = self._connection.execute(self._recent_query, {"series": series_id}).all()
        # Rows are unpacked, which is several times quicker than reading their attributes.
        run_ids = {run_id for _, run_id, _, _, _, _ in rows}
        _load_runs(self._connection, run_ids, self._runs)
        results = []
        for status_value, run_id, time, *other_columns in reversed(rows):
            status = _STATUS_BY_VALUE[status_value]
            results.append(Outcome(test, status, self._runs[run_id], time, *other_columns))
        return results

    def _read_earlier(self, series_id: int, before: float) -> list[bool]:
        text = self._connection.scalar(self._marks_query, {"series": series_id, "time": before})
        if not text:
            return []
        marks = text.split(",")
        self._interpret(set(marks).difference(self._passed_by_mark))
        oldest_first = map(self._passed_by_mark.get, reversed(marks))
        return [passed for passed in oldest_first if passed is not None]

    def _interpret(self, marks: set[str]) -> None:
        run_ids = {mark: abs(int(mark)) for mark in marks}
        _load_runs(self._connection, set(run_ids.values()), self._runs)
        for mark, run_id in run_ids.items():
            passed = not mark.startswith("-")
            self._passed_by_mark[mark] = passed if self._counts(self._runs[run_id]) else None


def _select_newest(*columns: sa.ColumnElement[Any]) -> "sa.Select[*tuple[Any, ...]]":
    """A query for the outcomes of the parameter `series`, newest first."""
    in_series = outcomes.c.series_id == sa.bindparam("series")
    return sa.select(*columns).where(in_series).order_by(*_NEWEST_FIRST)


def _select_marks(limit: int) -> sa.Select[Any]:
    """A query for the marks of `series` before `time`, newest first and joined by commas."""
    passed = outcomes.c.status == Status.PASSED.value
    signed_run_id = sa.case((passed, outcomes.c.run_id), else_=-outcomes.c.run_id)
    marks = _select_newest(sa.cast(signed_run_id, sa.Text).label("mark")).limit(limit)
    marks = marks.where(outcomes.c.time < sa.bindparam("time"))
    for status in _NEITHER_PASS_NOR_FAILURE:
        marks = marks.where(outcomes.c.status != status.value)
    return sa.select(sa.func.aggregate_strings(marks.subquery().c.mark, ","))


def _series_of(connection: sa.Connection, tests: Iterable[str]) -> list[Any]:
    rows: list[Any] = []
    for batch in batches(tests):
        rows += connection.execute(series.select().where(series.c.test.in_(batch)))
    return rows


def _load_runs(connection: sa.Connection, run_ids: set[int], known_runs: dict[int, Run]) -> None:
    """Adds to `known_runs` those of the runs that it lacks."""
    for batch in batches(run_ids.difference(known_runs)):
        for row in connection.execute(sa.select(runs).where(runs.c.id.in_(batch))):
            known_runs[row.id] = Run(
                key=row.key,
                platform=row.platform,
                revision=Revision(row.commit, row.changes),
                environment=row.environment,
                mode=RunMode(row.setting),
            )


def _expansions_for(connection: sa.Connection, results: Iterable[Outcome]) -> Expansions:
    """The expansions for each platform and revision that the outcomes come from."""
    origins = {(outcome.run.platform, outcome.run.revision) for outcome in results}
    by_origin = {}
    for platform, revision in origins:
        query = expansions.select().filter_by(
            platform=platform, commit=revision.commit, changes=revision.changes
        )
        tests_by_name = {row.name: row.tests for row in connection.execute(query)}
        if tests_by_name:
            by_origin[platform, revision] = tests_by_name
    return by_origin


def _delete_unused(connection: sa.Connection) -> None:
    """Deletes the series and runs without outcomes, and the expansions of commits without runs."""
    has_outcomes = sa.exists().where(outcomes.c.series_id == series.c.id)
    connection.execute(series.delete().where(~has_outcomes))

    used_runs = set(connection.scalars(sa.select(outcomes.c.run_id).distinct()))
    all_runs = set(connection.scalars(sa.select(runs.c.id)))
    for batch in batches(all_runs - used_runs):
        connection.execute(runs.delete().where(runs.c.id.in_(batch)))

    used_commits = sa.select(runs.c.commit)
    connection.execute(expansions.delete().where(expansions.c.commit.not_in(used_commits)))
