"""The stored outcomes of a project's tests, as they bear on the code that is checked out."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from unwaive.evidence.checkout import Checkout
from unwaive.evidence.ownership import is_alone, project_key
from unwaive.project import access
from unwaive.project.project import Project
from unwaive.proof.state import ProofRule, ProofState, Record, Shortfall
from unwaive.results.outcome import Outcome, Status
from unwaive.store.database import Database
from unwaive.store.shared_ref import SharedRef
from unwaive.store.store import PastResults, Store
from unwaive.util.errors import UnwaiveError

# For each test and platform: how many outcomes are read whole, and how many before them are read
# only as a pass or a failure.
_RECENT = 100
_EARLIER = 900


@contextmanager
def open_history(project: Project, at: str | None = None) -> Iterator["ResultHistory"]:
    """Opens the store, and fetches the shared ref if there is one.

    With `at`, that commit is judged in place of what is checked out.
    """
    history = ResultHistory(project, at)
    try:
        yield history
    finally:
        history.close()


class ResultHistory:
    """Each test's outcomes and proof state. The threads of one sweep share it."""

    def __init__(self, project: Project, at: str | None = None) -> None:
        settings = project.settings
        self._settings = settings
        self.is_of_the_past = bool(at)
        self.checkout = Checkout(project, at)
        self.repository = self.checkout.repository
        self.revision = self.checkout.revision
        self.rule = ProofRule(
            self.revision,
            self.checkout,
            settings.proof,
            hardware_skips=settings.sweep.hardware_skips,
            wants_neighbours=settings.sweep.neighbours,
            twins=self.checkout.twins(),
        )
        self.recorded: list[Outcome] = []  # since it was opened
        self.troubles: list[str] = []  # why the shared ref could not be read or written
        self._records: dict[tuple[str, str], PastResults] = defaultdict(lambda: PastResults([]))
        self._depths: dict[str, int] = {}  # by test: how many recent outcomes have been asked for
        self._lock = threading.RLock()

        location = settings.database or str(project.state.folder() / "results.sqlite")
        database = Database(location, project.home)
        self.store = Store(database, project_key(project), lambda: is_alone(project))
        self.shared: SharedRef | None = None
        self.shared_tip: str | None = None
        if ref := settings.results.ref:
            repository = access.connected_repository(project)
            self.shared = SharedRef(repository, settings.results.remote, ref, self.store)
            with self._noting_trouble("read"):
                self.shared_tip = self.shared.pull()

    def close(self) -> None:
        self.store.close()

    def share(self) -> None:
        """Appends what is new to the shared ref, if there is one."""
        if self.shared:
            with self._noting_trouble("written"):
                self.shared.push()

    def load(self, tests: Iterable[str], depth: int = _RECENT) -> None:
        """Reads these tests' outcomes together, which is far quicker than one at a time."""
        with self._lock:
            if wanted := {test for test in tests if self._depths.get(test, 0) < depth}:
                self._records |= self.store.records(wanted, depth, _EARLIER, self.rule.counts)
                self._depths |= dict.fromkeys(wanted, depth)

    def record(self, outcomes: list[Outcome]) -> None:
        with self._lock:
            self.load(outcome.test for outcome in outcomes)
            outcomes = list(map(self._blame_lost_import, outcomes))
            self.store.record(outcomes)
            self.recorded += outcomes
            for outcome in outcomes:
                self._records[outcome.test, outcome.run.platform].recent.append(outcome)

    def history(self, test: str, platform: str) -> Sequence[Outcome]:
        """The latest outcomes, oldest first."""
        if test not in self._depths:
            self.load([test])
        return self._records[test, platform].recent

    @cached_property
    def expansions(self) -> dict[tuple[str, str], list[str]]:
        """The tests behind each name, by name and platform, as collected from the present code."""
        commits = [*self.rule.twins, self.revision.commit]
        return self.store.expansions(commits, self.revision.changes)

    def proof_state(
        self,
        test: str,
        platform: str,
        environment: str | None = None,
        *,
        is_said_flaky: bool = False,
    ) -> ProofState:
        """Where the test stands. `environment` is the present fingerprint, if that is known."""
        recent = self.history(test, platform)
        record = self._records[test, platform]
        known = Record(recent, record.earlier, record.earlier_failures, environment, is_said_flaky)
        proof = self.rule.proof_state(known)
        full_depth = max(_RECENT + _EARLIER, 3 * self._settings.proof.max_passes)
        if self._depths[test] < full_depth and self._may_have_longer_streak(record, proof):
            self.load([test], full_depth)
            return self.proof_state(test, platform, environment, is_said_flaky=is_said_flaky)
        return proof

    def _may_have_longer_streak(self, record: PastResults, proof: ProofState) -> bool:
        """Whether passes that are lacking may lie before the outcomes that have been read."""
        lacks_passes = proof.shortfall is Shortfall.PASSES or not proof.last
        if not (record.is_cut and lacks_passes):
            return False
        failures = (outcome for outcome in record.recent if outcome.status.is_failure)
        return not any(self.rule.counts(failure.run) for failure in failures)

    def _blame_lost_import(self, outcome: Outcome) -> Outcome:
        """An import that an earlier pass of the same code found is not the environment's lack."""
        if not outcome.lacks_import:
            return outcome
        earlier = self.history(outcome.test, outcome.run.platform)
        has_passed = any(other.is_pass and other.run.is_like(outcome.run) for other in earlier)
        return outcome._replace(status=Status.FAILED) if has_passed else outcome

    @contextmanager
    def _noting_trouble(self, verb: str) -> Iterator[None]:
        try:
            yield
        except UnwaiveError as error:
            ref = self._settings.results.ref
            self.troubles.append(f"{ref} could not be {verb}, so results stay local: {error}")
