"""Looks up the stored results of a test."""

from dataclasses import dataclass

from unwaive.evidence.history import open_history
from unwaive.project.project import Project
from unwaive.store.store import StoredResult


@dataclass(frozen=True)
class Results:
    """What the store holds for one name."""

    name: str
    results: list[StoredResult]  # oldest first
    troubles: list[str]  # with the shared ref


def find_results(project: Project, name: str, platform: str | None) -> Results:
    """The results of the tests that the name stands for, on one platform or on all."""
    with open_history(project) as history:
        results = history.store.results_within(name)
    if platform:
        wanted = {platform, project.platforms.resolve(platform).name}
        results = [result for result in results if result.outcome.run.platform in wanted]
    return Results(name, results, history.troubles)
