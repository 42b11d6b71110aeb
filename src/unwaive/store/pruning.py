"""Deletes one project's old outcomes, and the rows that only they needed."""

from collections.abc import Callable

import sqlalchemy as sa

from unwaive.store.queries import Condition, batches
from unwaive.store.schema import expansions, outcomes, runs, series

# With a batch of series, this stays within what a statement may have as parameters.
_COMMITS_AT_ONCE = 20_000


def delete_old(
    connection: sa.Connection,
    is_own_run: Condition,
    before: float,
    is_kept: Callable[[str], bool],
    is_own_commit: Callable[[str], bool],
) -> int:
    """Does the work of `Store.prune`."""
    commits = connection.scalars(sa.select(runs.c.commit).where(is_own_run).distinct()).all()
    series_ids = [row.id for row in connection.execute(series.select()) if not is_kept(row.test)]
    deleted = 0
    for own_commits in batches(filter(is_own_commit, commits), _COMMITS_AT_ONCE):
        is_prunable = sa.and_(is_own_run, runs.c.commit.in_(own_commits))
        run_ids = sa.select(runs.c.id).where(is_prunable)
        is_old = sa.and_(outcomes.c.time < before, outcomes.c.run_id.in_(run_ids))
        for batch in batches(series_ids):
            delete = outcomes.delete().where(outcomes.c.series_id.in_(batch), is_old)
            deleted += connection.execute(delete).rowcount
        _delete_empty_runs(connection, is_prunable)
    has_outcomes = sa.exists().where(outcomes.c.series_id == series.c.id)
    connection.execute(series.delete().where(~has_outcomes))
    return deleted


def _delete_empty_runs(connection: sa.Connection, is_prunable: Condition) -> None:
    """Deletes the runs without outcomes, and the expansions of the commits that lose their last."""
    used_ids = set(connection.scalars(sa.select(outcomes.c.run_id).distinct()))
    prunable = connection.execute(sa.select(*runs.c["id", "project", "commit"]).where(is_prunable))
    empty_runs = []
    projects_and_commits_in_use = set()
    for run in prunable:
        if run.id in used_ids:
            projects_and_commits_in_use.add((run.project, run.commit))
        else:
            empty_runs.append(run)

    for batch in batches(run.id for run in empty_runs):
        connection.execute(runs.delete().where(runs.c.id.in_(batch)))

    unused = {(run.project, run.commit) for run in empty_runs} - projects_and_commits_in_use
    for pairs in batches(unused):
        is_unused = sa.tuple_(expansions.c.project, expansions.c.commit).in_(pairs)
        connection.execute(expansions.delete().where(is_unused))
