"""The evidence on a project's tests, as it bears on the code that is checked out."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from unwaive.project import access
from unwaive.project.project import Project
from unwaive.proof.state import ProofRule, ProofState, Shortfall
from unwaive.results.outcome import Outcome, Revision, Status
from unwaive.results.revision import revision_of
from unwaive.store.database import Database
from unwaive.store.shared_ref import SharedRef
from unwaive.store.store import PastResults, Store
from unwaive.util.errors import UnwaiveError
from unwaive.util.git import Repository

_RECENT, _EARLIER = 100, 900


def code_folders(project: Project) -> list[Path]:
    """The folder whose commits name the code; then the tests' own, if they live elsewhere."""
    own, tests = Repository.around(project.root), Repository.around(project.test_root)
    if own == tests and (own or project.test_root.is_relative_to(project.root)):
        return [project.root]
    return [project.root, project.test_root] if own else [project.test_root]


def _aside(project: Project) -> list[Path]:
    return [project.list_path, project.root / "unwaive.toml"]


def revisions(
    project: Project, folders: Sequence[Path], *, python_only: bool = False
) -> list[Revision]:
    return [revision_of(folder, _aside(project), python_only=python_only) for folder in folders]


class ResultHistory:
    """Platforms that run at the same time share one."""

    def __init__(self, project: Project, at: str | None = None) -> None:
        """With `at`, that commit is judged in place of what is checked out."""
        self.is_of_the_past = bool(at)
        settings = self._settings = project.settings
        home = project.home
        self.folders = code_folders(project)
        self.revision, *self.other_revisions = revisions(project, self.folders)
        self.store = Store(
            Database(settings.database or str(project.state.folder() / "results.sqlite"), home)
        )
        self.repository = Repository.around(self.folders[0])
        twins = (
            self.repository.same_as_head(_aside(project))
            if self.repository and self.revision.commit
            else []
        )
        if at:
            self.revision, twins = Revision(at, ""), [at]
        sweep = settings.sweep
        self.rule = ProofRule(
            self.revision,
            self._is_ancestor,
            settings.proof,
            sweep.hardware_skips,
            sweep.neighbours,
            twins,
        )
        self.recorded: list[Outcome] = []
        # Why the shared ref could not be read or written.
        self.troubles: list[str] = []
        self._records: dict[tuple[str, str], PastResults] = defaultdict(lambda: PastResults([]))
        self._depths: dict[str, int] = {}
        self._lock = threading.RLock()
        ref = settings.results.ref
        self.shared = (
            SharedRef(
                access.connected_repository(project), settings.results.remote, ref, self.store
            )
            if ref
            else None
        )
        with self._noting_trouble("read"):
            self.shared_tip = self.shared.pull() if self.shared else None

    def close(self) -> None:
        self.store.close()

    def share(self) -> None:
        with self._noting_trouble("written"):
            if self.shared:
                self.shared.push()

    @contextmanager
    def _noting_trouble(self, verb: str) -> Iterator[None]:
        try:
            yield
        except UnwaiveError as error:
            self.troubles.append(
                f"{self._settings.results.ref} could not be {verb}, so results stay local: {error}"
            )

    def _is_ancestor(self, commit: str) -> bool | None:
        if not self.repository:
            return None
        return commit in self.repository.ancestors or (
            None if self.repository.is_shallow else False
        )

    def load(self, tests: Iterable[str], depth: int = _RECENT) -> None:
        with self._lock:
            if wanted := {test for test in tests if self._depths.get(test, 0) < depth}:
                self._records |= self.store.records(wanted, depth, _EARLIER, self.rule.counts)
                self._depths |= dict.fromkeys(wanted, depth)

    def record(self, outcomes: list[Outcome]) -> None:
        outcomes = [each.excused(self._settings.results.signatures) for each in outcomes]
        with self._lock:
            self.load(outcome.test for outcome in outcomes)
            outcomes = list(map(self._unblocked, outcomes))
            self.store.record(outcomes)
            self.recorded += outcomes
            for outcome in outcomes:
                self._records[outcome.test, outcome.run.platform].recent.append(outcome)

    def _unblocked(self, outcome: Outcome) -> Outcome:
        """An import that was there for an earlier pass of the same code is not missing from the environment."""
        if outcome.status is not Status.BLOCKED or not outcome.detail.startswith(
            "an import is missing"
        ):
            return outcome
        same = outcome.run.revision, outcome.run.environment
        passes = (
            each
            for each in self.history(outcome.test, outcome.run.platform)
            if each.status is Status.PASSED
        )
        has_passed = any((each.run.revision, each.run.environment) == same for each in passes)
        return outcome._replace(status=Status.FAILED) if has_passed else outcome

    def history(self, test: str, platform: str) -> Sequence[Outcome]:
        """The latest outcomes, oldest first."""
        if test not in self._depths:
            self.load([test])
        return self._records[test, platform].recent

    @cached_property
    def expansions(self) -> dict[tuple[str, str], list[str]]:
        """The tests behind each name, by name and platform, as collected from the present code."""
        return self.store.expansions(
            [*self.rule.twins, self.revision.commit], self.revision.changes
        )

    def proof_state(self, test: str, platform: str, environment: str | None = None) -> ProofState:
        recent = self.history(test, platform)
        record = self._records[test, platform]
        proof_state = self.rule.proof_state(recent, environment, record.earlier)
        depth = max(_RECENT + _EARLIER, 3 * self._settings.proof.max_passes)
        is_short = (
            record.is_cut
            and self._depths[test] < depth
            and (proof_state.shortfall is Shortfall.PASSES or not proof_state.last)
        )
        # The streak may have begun before the latest outcomes.
        if is_short and not any(
            each.status.is_failure and self.rule.counts(each.run) for each in recent
        ):
            self.load([test], depth)
            return self.proof_state(test, platform, environment)
        return proof_state
