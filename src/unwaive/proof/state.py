"""Where one test stands on one platform."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from itertools import takewhile

from unwaive.proof import rule
from unwaive.results.outcome import Outcome, Revision, Run, RunMode, Status
from unwaive.settings.schema import ProofSettings
from unwaive.util.patterns import Pattern

_HANG_FACTOR, _HANG_SECONDS = 5, 5


class State(StrEnum):
    """In the order in which they decide a waiver's verdict."""

    FAILING = "failing"
    FLAKY = "flaky"
    UNPROVEN = "unproven"
    MISSING = "missing"
    NOT_RUN = "not-run"
    PROVEN = "fixed"
    EXEMPT = "exempt"


class Shortfall(Enum):
    """What an unproven test still needs."""

    PASSES = auto()
    HIGHER_LIMIT = auto()
    FRESH_PASS = auto()
    NEIGHBOURS = auto()


@dataclass(frozen=True)
class ProofState:
    state: State
    last: Outcome | None = None
    passes: int = 0
    needed: int = 0
    streak: int = 1
    shortfall: Shortfall | None = None
    confirmed: bool = False  # among its neighbours
    note: str = ""

    @property
    def is_cleared(self) -> bool:
        return self.state in (State.PROVEN, State.EXEMPT)


@dataclass(frozen=True)
class ProofRule:
    revision: Revision
    # None where a shallow clone cannot tell.
    is_ancestor: Callable[[str], bool | None]
    settings: ProofSettings
    hardware_skips: Sequence[Pattern] = ()
    wants_neighbours: bool = False
    # Commits that differ from the revision's only in the list.
    twins: Collection[str] = ()

    def is_present(self, revision: Revision) -> bool:
        return revision == self.revision or (
            revision.changes == self.revision.changes and revision.commit in self.twins
        )

    def proof_state(
        self,
        history: Sequence[Outcome],
        environment: str | None = None,
        earlier: Sequence[bool] = (),
    ) -> ProofState:
        """`history` is oldest first, and comes after `earlier`. `environment` is the present one, if it is known."""
        history = _without_stops([o for o in history if self._descent(o.run) is not False])
        if not history:
            return ProofState(
                State.NOT_RUN, needed=rule.required_passes(earlier, self.settings).passes
            )
        last = history[-1]
        environment = environment or next(
            (o.run.environment for o in reversed(history) if o.run.environment), ""
        )
        is_current = self.is_present(last.run.revision) and last.run.environment in (
            "",
            environment,
        )
        tried = [o for o in history if o.status is Status.PASSED or o.status.is_failure]
        # A failure among neighbours is one of order, which more passes apart would not rule out.
        rated = (
            o
            for o in tried
            if o.run.mode is not RunMode.NEIGHBOURS and o.status is not Status.INFRASTRUCTURE
        )
        needed, streak, flakes = rule.required_passes(
            [*earlier, *(o.status is Status.PASSED for o in rated)], self.settings
        )
        if (
            last.status is Status.SKIPPED
            and is_current
            and any(p.search(last.detail) for p in self.hardware_skips)
        ):
            return ProofState(State.EXEMPT, last)
        if last.status in (Status.SKIPPED, Status.BLOCKED, Status.INFRASTRUCTURE):
            return ProofState(State.NOT_RUN, last, needed=needed)
        if last.status.is_failure:
            return self._after_failure(tried, needed, flakes)

        unbroken = takewhile(lambda outcome: outcome.status is Status.PASSED, reversed(tried))
        carried = [
            outcome for outcome in unbroken if self._carries_over(outcome, last, environment)
        ]
        passes = sum(outcome.run.mode is not RunMode.NEIGHBOURS for outcome in carried)
        confirmed = any(
            o.run.mode is not RunMode.APART and self.is_present(o.run.revision) for o in carried
        )
        shortfall = None
        if needed > self.settings.max_passes:
            shortfall = Shortfall.HIGHER_LIMIT
        elif passes < needed:
            shortfall = Shortfall.PASSES
        elif not is_current:
            shortfall = Shortfall.FRESH_PASS
        elif self.wants_neighbours and not confirmed:
            shortfall = Shortfall.NEIGHBOURS
        return ProofState(
            State.UNPROVEN if shortfall else State.PROVEN,
            last,
            passes,
            needed,
            streak,
            shortfall,
            confirmed,
        )

    def _after_failure(self, tried: Sequence[Outcome], needed: int, flakes: int) -> ProofState:
        last, recent = tried[-1], tried[-rule.OUTAGE :]
        same_code = (last.run.revision, last.run.environment)
        passes = sum(
            o.status is Status.PASSED and (o.run.revision, o.run.environment) == same_code
            for o in tried
        )
        passed_lately = any(outcome.status is Status.PASSED for outcome in recent)
        ongoing = len(list(takewhile(lambda outcome: outcome.status.is_failure, reversed(recent))))
        is_flaky = last.status is Status.RETRIED or (
            passed_lately
            and last.run.mode is not RunMode.NEIGHBOURS
            and (passes or flakes > ongoing)
        )
        return ProofState(State.FLAKY if is_flaky else State.FAILING, last, passes, needed)

    def counts(self, run: Run) -> bool:
        """Whether its results bear on the failure rate."""
        return run.mode is not RunMode.NEIGHBOURS and self._descent(run) is not False

    def _descent(self, run: Run) -> bool | None:
        commit = run.revision.commit
        return commit == self.revision.commit or (self.is_ancestor(commit) if commit else None)

    def _carries_over(self, outcome: Outcome, last: Outcome, environment: str) -> bool:
        """Changes that were never committed are no ancestor of anything."""
        return (
            self._descent(outcome.run) is True
            and outcome.run.revision.changes in ("", self.revision.changes)
            and outcome.source == last.source
            and outcome.run.environment in ("", environment)
        )


def _without_stops(history: list[Outcome]) -> list[Outcome]:
    """An attempt that the budget stopped says nothing, unless it had outlasted every pass by far: then it hung."""
    if all(outcome.status is not Status.STOPPED for outcome in history):
        return history
    longest = max(
        (outcome.duration for outcome in history if outcome.status is Status.PASSED),
        default=math.inf,
    )
    return [
        each._replace(status=Status.TIMED_OUT, detail=f"no result after {each.duration:.0f} s")
        if is_stop
        else each
        for each in history
        if not (is_stop := each.status is Status.STOPPED)
        or each.duration > _HANG_FACTOR * longest + _HANG_SECONDS
    ]
