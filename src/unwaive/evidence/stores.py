"""Opens the database and the git refs that a project's settings name."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from unwaive.evidence.ownership import project_key
from unwaive.project import access
from unwaive.project.project import Project
from unwaive.store.coverage import REF_SUFFIX, CoverageStore
from unwaive.store.database import Database
from unwaive.store.remote_folder import RemoteFolder


def open_database(project: Project) -> Database:
    location = project.settings.database or str(project.state.store_file())
    return Database(location, project.home)


def remote_folder(project: Project, suffix: str = "") -> RemoteFolder | None:
    """The ref of the results, or the one with this suffix beside it."""
    results = project.settings.results
    if not results.ref:
        return None
    return RemoteFolder(access.connected_repository(project), results.remote, results.ref + suffix)


@contextmanager
def open_coverage(project: Project) -> Iterator[CoverageStore]:
    with closing(open_database(project)) as database:
        yield CoverageStore(database, project_key(project), remote_folder(project, REF_SUFFIX))
