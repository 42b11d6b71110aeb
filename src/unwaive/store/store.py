"""The memory of the proof rule."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import sqlalchemy as sa

from unwaive import ids
from unwaive.results.export import Export
from unwaive.results.outcome import Outcome, Revision, Run, RunMode, Status
from unwaive.store.database import Database
from unwaive.store.schema import expansions, outcomes, runs, series, sources
from unwaive.store.writer import Writer, batches

_STATUSES = {status.value: status for status in Status}
_FIELDS = outcomes.c["status", "run_id", "time", "duration", "source", "detail"]
_NEWEST_FIRST = outcomes.c.time.desc(), outcomes.c.run_id.desc()
_SILENT = [status.value for status in (Status.SKIPPED, Status.STOPPED, Status.INFRASTRUCTURE)]


class PastResults(NamedTuple):
    """Of one test on one platform, oldest first. Of the earlier results it is only known whether each passed."""

    recent: list[Outcome]
    earlier: Sequence[bool] = ()
    is_cut: bool = False


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._runs: dict[int, Run] = {}

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def writing(self) -> Iterator[Writer]:
        """All or nothing."""
        with self._database.writing() as connection:
            yield Writer(self._database, connection)

    def record(self, results: Sequence[Outcome]) -> None:
        if results := [outcome for outcome in results if outcome.status is not Status.BLOCKED]:
            with self.writing() as writer:
                writer.add(results)

    def records(
        self,
        tests: Iterable[str],
        recent: int,
        earlier: int = 0,
        counts: Callable[[Run], bool] = lambda _: True,
    ) -> dict[tuple[str, str], PastResults]:
        """By test and platform. The earlier results come as one string, so a long record costs little more."""
        own = outcomes.c.series_id == sa.bindparam("series")
        latest = sa.select(*_FIELDS).where(own).order_by(*_NEWEST_FIRST).limit(recent)
        signed = sa.case(
            (outcomes.c.status == "passed", outcomes.c.run_id), else_=-outcomes.c.run_id
        )
        older = (
            sa.select(sa.cast(signed, sa.Text).label("mark"))
            .order_by(*_NEWEST_FIRST)
            .limit(earlier)
        )
        older = older.where(
            own, outcomes.c.time < sa.bindparam("time"), *(outcomes.c.status != s for s in _SILENT)
        )
        marks = sa.select(sa.func.aggregate_strings(older.subquery().c.mark, ","))
        passed: dict[str, bool | None] = {}
        found = {}
        with self._database.reading() as connection:
            for series_id, test, platform in _series_of(connection, tests):
                rows = connection.execute(latest, {"series": series_id}).all()
                is_cut = len(rows) == recent
                text = (
                    connection.scalar(marks, {"series": series_id, "time": rows[-1].time})
                    if is_cut
                    else None
                )
                before = text.split(",")[::-1] if text else []
                unseen = {mark: abs(int(mark)) for mark in set(before).difference(passed)}
                self._load_runs(connection, {*unseen.values(), *(row[1] for row in rows)})
                passed |= {
                    mark: mark[0] != "-" if counts(self._runs[run]) else None
                    for mark, run in unseen.items()
                }
                results = [
                    Outcome(test, _STATUSES[a], self._runs[run], b, c, d, e)
                    for a, run, b, c, d, e in rows[::-1]
                ]
                found[test, platform] = PastResults(
                    results, [each for each in map(passed.get, before) if each is not None], is_cut
                )
        return found

    def _load_runs(self, connection: sa.Connection, wanted: set[int]) -> None:
        for batch in batches(wanted.difference(self._runs)):
            for row in connection.execute(sa.select(runs).where(runs.c.id.in_(batch))):
                revision = Revision(row.commit, row.changes)
                self._runs[row.id] = Run(
                    row.key, row.platform, revision, row.environment, RunMode(row.setting)
                )

    def tests_within(self, name: str, platform: str) -> list[str]:
        # SQLite can use its index only for a range, and PostgreSQL's order depends on the locale.
        test = series.c.test
        starts = (
            test.between(name, f"{name}\\")
            if self._database.is_sqlite
            else test.startswith(name, autoescape=True)
        )
        with self._database.reading() as connection:
            found = connection.scalars(sa.select(test).where(series.c.platform == platform, starts))
            return [each for each in found if ids.contains(name, each)]

    def expansions(self, commits: Sequence[str], changes: str) -> dict[tuple[str, str], list[str]]:
        """The tests behind each name, by name and platform."""
        query = sa.select(*expansions.c["name", "platform", "tests"]).filter_by(changes=changes)
        with self._database.reading() as connection:
            rows = connection.execute(query.where(expansions.c.commit.in_(commits)))
            return {(name, platform): tests for name, platform, tests in rows}

    def sources(self, keys: Iterable[str]) -> set[str]:
        """Those of them that have been read."""
        with self._database.reading() as connection:
            queries = (
                sa.select(sources.c.key).where(sources.c.key.in_(batch)) for batch in batches(keys)
            )
            return {key for query in queries for key in connection.scalars(query)}

    def export(self, *, only_unshared: bool) -> Export:
        wanted = sa.select(runs.c.id).where(
            sa.not_(runs.c.is_shared) if only_unshared else sa.true()
        )
        query = (
            sa.select(series.c.test, *_FIELDS)
            .join_from(outcomes, series)
            .where(outcomes.c.run_id.in_(wanted))
        )
        with self._database.reading() as connection:
            run_ids = set(connection.scalars(wanted))
            rows = connection.execute(query.order_by(outcomes.c.time)).all() if run_ids else []
            self._load_runs(connection, {row.run_id for row in rows})
            results = [
                Outcome(test, _STATUSES[status], self._runs[run], *rest)
                for test, status, run, *rest in rows
            ]
            collected: dict[tuple[str, Revision], dict[str, list[str]]] = defaultdict(dict)
            for platform, revision in {(each.run.platform, each.run.revision) for each in results}:
                own = expansions.select().filter_by(
                    platform=platform, commit=revision.commit, changes=revision.changes
                )
                for row in connection.execute(own):
                    collected[platform, revision][row.name] = row.tests
        return Export(results, collected)

    def mark_shared(self, export: Export) -> None:
        with self._database.writing() as connection:
            for batch in batches({outcome.run.key for outcome in export.outcomes}):
                connection.execute(
                    runs.update().where(runs.c.key.in_(batch)).values(is_shared=True)
                )

    def prune(self, before: float, is_kept: Callable[[str], bool]) -> int:
        """Deletes the older outcomes of the tests that are not kept, and gives their number."""
        with self._database.writing() as connection:
            doomed = [
                row.id for row in connection.execute(series.select()) if not is_kept(row.test)
            ]
            old = outcomes.delete().where(outcomes.c.time < before)
            deleted = sum(
                connection.execute(old.where(outcomes.c.series_id.in_(b))).rowcount
                for b in batches(doomed)
            )
            connection.execute(
                series.delete().where(~sa.exists().where(outcomes.c.series_id == series.c.id))
            )
            used = set(connection.scalars(sa.select(outcomes.c.run_id).distinct()))
            for batch in batches(set(connection.scalars(sa.select(runs.c.id))) - used):
                connection.execute(runs.delete().where(runs.c.id.in_(batch)))
            connection.execute(
                expansions.delete().where(expansions.c.commit.not_in(sa.select(runs.c.commit)))
            )
        return deleted


def _series_of(connection: sa.Connection, tests: Iterable[str]) -> list[Any]:
    queries = (series.select().where(series.c.test.in_(batch)) for batch in batches(tests))
    return [row for query in queries for row in connection.execute(query)]
