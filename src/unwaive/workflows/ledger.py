"""The evidence on a project's tests, as it bears on the code that is checked out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from unwaive.git import Repository
from unwaive.project import Project
from unwaive.proof.standing import Judge, Standing
from unwaive.results.database import Database
from unwaive.results.outcome import Outcome, Revision
from unwaive.results.revision import revision_of
from unwaive.results.store import Store

_MOST_HISTORY = 1000


def code_folders(project: Project) -> list[Path]:
    """The folder whose commits name the code; then the tests' own, if they live elsewhere."""
    own, tests = Repository.around(project.root), Repository.around(project.test_root)
    if own == tests and (own or project.test_root.is_relative_to(project.root)):
        return [project.root]
    return [project.root, project.test_root] if own else [project.test_root]


def _aside(project: Project) -> list[Path]:
    return [project.list_path, project.root / "unwaive.toml"]


def revisions(project: Project, folders: Sequence[Path], *, python_only: bool = False) -> list[Revision]:
    return [revision_of(folder, _aside(project), python_only=python_only) for folder in folders]


class Ledger:
    def __init__(self, project: Project) -> None:
        settings = project.settings
        self.folders = code_folders(project)
        self.revision, *self.other_revisions = revisions(project, self.folders)
        self.store = Store(Database(settings.database or str(project.state_folder() / "results.sqlite"), project.root))
        self._repository = Repository.around(self.folders[0])
        sweep = settings.sweep
        twins = self._repository.same_as_head(_aside(project)) if self._repository and self.revision.commit else []
        self.judge = Judge(
            self.revision, self._is_ancestor, settings.proof, sweep.hardware_skips, sweep.neighbours, twins
        )
        self._depth = max(_MOST_HISTORY, 3 * settings.proof.max_passes)
        self._history: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
        self._loaded: set[str] = set()

    def close(self) -> None:
        self.store.close()

    def _is_ancestor(self, commit: str) -> bool | None:
        if not self._repository:
            return None
        return commit in self._repository.ancestors or (None if self._repository.is_shallow else False)

    def load(self, tests: Iterable[str]) -> None:
        wanted = set(tests) - self._loaded
        self._history |= self.store.history(wanted, self._depth) if wanted else {}
        self._loaded |= wanted

    def record(self, outcomes: list[Outcome]) -> None:
        self.load(outcome.test for outcome in outcomes)
        self.store.record(outcomes)
        for outcome in outcomes:
            self._history[outcome.test, outcome.run.platform].append(outcome)

    def history(self, test: str, platform: str) -> Sequence[Outcome]:
        if test not in self._loaded:
            self.load([test])
        return self._history[test, platform]

    @cached_property
    def expansions(self) -> dict[tuple[str, str], list[str]]:
        """The tests behind each name, by name and platform, as collected from the present code."""
        return self.store.expansions([*self.judge.twins, self.revision.commit], self.revision.changes)

    def standing(self, test: str, platform: str, environment: str | None = None) -> Standing:
        return self.judge.standing(self.history(test, platform), environment)
