"""Where one test stands on one platform."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from itertools import takewhile

from unwaive.proof import rule
from unwaive.proof.rule import RequiredPasses
from unwaive.results.outcome import Outcome, Revision, Run, RunMode, Status
from unwaive.settings.schema import ProofSettings
from unwaive.util.patterns import Pattern

# An attempt that the budget stopped had hung if it outlasted every pass by this much.
_HANG_FACTOR = 5
_HANG_SECONDS = 5


class State(StrEnum):
    """What is known of a test, in the order in which states decide a waiver's verdict."""

    FAILING = "failing"
    FLAKY = "flaky"
    UNPROVEN = "unproven"
    MISSING = "missing"
    NOT_RUN = "not-run"
    PROVEN = "fixed"
    EXEMPT = "exempt"  # the platform cannot run it, so it needs no proof there


class Shortfall(Enum):
    """What an unproven test still needs."""

    PASSES = auto()
    HIGHER_LIMIT = auto()
    FRESH_PASS = auto()
    NEIGHBOURS = auto()


@dataclass(frozen=True)
class ProofState:
    """How far the proof of one test on one platform has come."""

    state: State
    last: Outcome | None = None
    passes: int = 0
    needed: int = 0
    streak: int = 1
    shortfall: Shortfall | None = None
    confirmed: bool = False  # among its neighbours
    note: str = ""  # why there is no result

    @property
    def is_cleared(self) -> bool:
        """Whether it no longer needs its waiver here."""
        return self.state in (State.PROVEN, State.EXEMPT)


@dataclass(frozen=True)
class ProofRule:
    """Turns a test's outcomes into its proof state, for one revision of the code."""

    revision: Revision
    is_ancestor: Callable[[str], bool | None]  # None where a shallow clone cannot tell
    settings: ProofSettings
    hardware_skips: Sequence[Pattern] = ()
    wants_neighbours: bool = False
    twins: Collection[str] = ()  # commits that differ from the revision's only in the list

    def is_present(self, revision: Revision) -> bool:
        """Whether that is the code that is being judged."""
        is_same_commit = revision.commit == self.revision.commit or revision.commit in self.twins
        return is_same_commit and revision.changes == self.revision.changes

    def counts(self, run: Run) -> bool:
        """Whether the run's results bear on the failure rate.

        A failure among neighbours is one of order, which more passes apart would not rule out.
        """
        return run.mode is not RunMode.NEIGHBOURS and self._descends_from(run) is not False

    def proof_state(
        self,
        history: Sequence[Outcome],
        environment: str | None = None,
        earlier: Sequence[bool] = (),
    ) -> ProofState:
        """The state after `history`, which is oldest first, and comes after `earlier`.

        `environment` is the present fingerprint, if that is known.
        """
        ours = [outcome for outcome in history if self._descends_from(outcome.run) is not False]
        ours = _without_stops(ours)
        rated = [o.is_pass for o in ours if (o.is_pass or o.counts_against) and self.counts(o.run)]
        required = rule.required_passes([*earlier, *rated], self.settings)
        if not ours:
            return ProofState(State.NOT_RUN, needed=required.passes)
        last = ours[-1]
        environment = environment or _latest_environment(ours)
        if last.is_pass:
            return self._after_pass(_attempts(ours), required, environment)
        if last.counts_against:
            return _after_failure(_attempts(ours), required)
        if self._is_exempt(last, environment):
            return ProofState(State.EXEMPT, last)
        return ProofState(State.NOT_RUN, last, needed=required.passes)

    def _after_pass(
        self, attempts: list[Outcome], required: RequiredPasses, environment: str
    ) -> ProofState:
        last = attempts[-1]
        unbroken = takewhile(lambda outcome: outcome.is_pass, reversed(attempts))
        streak = [outcome for outcome in unbroken if self._carries_over(outcome, last, environment)]
        passes = sum(outcome.run.mode is not RunMode.NEIGHBOURS for outcome in streak)
        confirmed = any(
            outcome.run.mode is not RunMode.APART and self.is_present(outcome.run.revision)
            for outcome in streak
        )
        shortfall = None
        if required.passes > self.settings.max_passes:
            shortfall = Shortfall.HIGHER_LIMIT
        elif passes < required.passes:
            shortfall = Shortfall.PASSES
        elif not self._is_current(last.run, environment):
            shortfall = Shortfall.FRESH_PASS
        elif self.wants_neighbours and not confirmed:
            shortfall = Shortfall.NEIGHBOURS
        return ProofState(
            State.UNPROVEN if shortfall else State.PROVEN,
            last,
            passes=passes,
            needed=required.passes,
            streak=required.streak,
            shortfall=shortfall,
            confirmed=confirmed,
        )

    def _is_exempt(self, last: Outcome, environment: str) -> bool:
        if last.status is not Status.SKIPPED or not self._is_current(last.run, environment):
            return False
        return any(pattern.search(last.detail) for pattern in self.hardware_skips)

    def _is_current(self, run: Run, environment: str) -> bool:
        return self.is_present(run.revision) and run.environment in ("", environment)

    def _descends_from(self, run: Run) -> bool | None:
        """Whether the present code comes from the run's; None if that is not known."""
        commit = run.revision.commit
        if commit == self.revision.commit:
            return True
        return self.is_ancestor(commit) if commit else None

    def _carries_over(self, outcome: Outcome, last: Outcome, environment: str) -> bool:
        """Whether a pass counts for the present code. Uncommitted changes are nobody's ancestor."""
        return (
            self._descends_from(outcome.run) is True
            and outcome.run.revision.changes in ("", self.revision.changes)
            and outcome.source == last.source
            and outcome.run.environment in ("", environment)
        )


def _attempts(history: list[Outcome]) -> list[Outcome]:
    """The outcomes that add to a streak, or end it."""
    return [outcome for outcome in history if outcome.is_pass or outcome.status.is_failure]


def _latest_environment(history: list[Outcome]) -> str:
    environments = (outcome.run.environment for outcome in reversed(history))
    return next(filter(None, environments), "")


def _after_failure(attempts: list[Outcome], required: RequiredPasses) -> ProofState:
    last = attempts[-1]
    passes = sum(outcome.is_pass and outcome.run.is_like(last.run) for outcome in attempts)
    is_flaky = _is_flaky(attempts, passes, required.flakes)
    return ProofState(State.FLAKY if is_flaky else State.FAILING, last, passes, required.passes)


def _is_flaky(attempts: list[Outcome], passes_of_same_code: int, flakes: int) -> bool:
    """Whether the last failure is one among passes, and not the start of a breakage."""
    last = attempts[-1]
    if last.status is Status.RETRIED:
        return True
    recent = attempts[-rule.OUTAGE :]
    ongoing = list(takewhile(lambda outcome: not outcome.is_pass, reversed(recent)))
    if len(ongoing) == len(recent) or last.run.mode is RunMode.NEIGHBOURS:
        return False
    return passes_of_same_code > 0 or flakes > len(ongoing)


def _without_stops(history: list[Outcome]) -> list[Outcome]:
    """Drops the attempts that the budget stopped, unless they had hung."""
    longest = max((outcome.duration for outcome in history if outcome.is_pass), default=math.inf)
    kept = []
    for outcome in history:
        if outcome.status is not Status.STOPPED:
            kept.append(outcome)
        elif outcome.duration > _HANG_FACTOR * longest + _HANG_SECONDS:
            detail = f"no result after {outcome.duration:.0f} s"
            kept.append(outcome._replace(status=Status.TIMED_OUT, detail=detail))
    return kept
