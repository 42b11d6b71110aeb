"""Where one test stands on one platform."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from itertools import takewhile
from typing import NamedTuple, Protocol

from unwaive.proof import rule
from unwaive.proof.holds import Hold, Question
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
    confirmations: Sequence[Run] = ()  # in which the present code passed among its neighbours
    note: str = ""  # why there is no result
    hold: Hold | None = None

    @property
    def is_cleared(self) -> bool:
        """Whether it no longer needs its waiver here."""
        return self.state in (State.PROVEN, State.EXEMPT)

    @property
    def has_enough_passes(self) -> bool:
        """Whether all that it may still lack is the run among its neighbours."""
        return self.state is State.PROVEN or self.shortfall is Shortfall.NEIGHBOURS

    @property
    def open_question(self) -> Question | None:
        """What holds a test that has not simply failed."""
        if self.hold:
            return self.hold.question
        failed_as_in_ci = (
            self.state is State.FAILING and self.last and self.last.run.mode is RunMode.NEIGHBOURS
        )
        return Question.AS_IN_CI if self.shortfall or failed_as_in_ci else None


class Lineage(Protocol):
    """How the code of an earlier run relates to the code that is being judged."""

    def is_ancestor(self, commit: str) -> bool | None:
        """None where a shallow clone cannot tell."""

    def has_same_code(self, run: Run) -> bool:
        """Whether the content is the same, whatever the commits are."""

    def was_undone(self, run: Run) -> bool:
        """Whether a change that the run's code had has been taken back since."""

    def is_newer(self, run: Run, than: Run) -> bool:
        """Whether its commit comes after the other's, whatever the clocks said."""


class Record(NamedTuple):
    """What is known of one test on one platform."""

    recent: Sequence[Outcome]  # oldest first
    earlier: Sequence[bool] = ()  # of these, only whether each passed
    earlier_failures: Collection[Run] = ()
    environment: str | None = None  # the present fingerprint, if that is known
    is_said_flaky: bool = False  # by its waiver


@dataclass(frozen=True)
class ProofRule:
    """Turns a test's outcomes into its proof state, for one revision of the code."""

    revision: Revision
    lineage: Lineage
    settings: ProofSettings
    hardware_skips: Sequence[Pattern] = ()
    wants_neighbours: bool = False
    twins: Collection[str] = ()  # commits that differ from the revision's only in the list

    def is_present(self, revision: Revision) -> bool:
        """Whether that is the revision that is being judged."""
        is_same_commit = revision.commit == self.revision.commit or revision.commit in self.twins
        return is_same_commit and revision.changes == self.revision.changes

    def counts(self, run: Run) -> bool:
        """Whether the run's results bear on the failure rate.

        A failure among neighbours is one of order, which more passes apart would not rule out.
        """
        return run.mode is not RunMode.NEIGHBOURS and self._descends_from(run) is not False

    def proof_state(self, record: Record) -> ProofState:
        history = _without_stops([o for o in record.recent if self._bears_on_this_code(o)])
        required = self._required_passes(record, history)
        if not history:
            return ProofState(State.NOT_RUN, needed=required.passes)
        last = history[-1]
        environment = record.environment or _latest_environment(history)
        attempts = _attempts(history)
        if last.counts_against:
            return _after_failure(attempts, required)
        if not (last.is_pass or self._is_exempt(last, environment)):
            return ProofState(State.NOT_RUN, last, needed=required.passes)
        if failure := self._standing_failure(record, attempts, environment):
            return _held_by(failure, required)
        if last.is_pass:
            return self._after_pass(attempts, required, environment)
        return ProofState(State.EXEMPT, last)

    def _bears_on_this_code(self, outcome: Outcome) -> bool:
        """A failure of the same code counts even from another branch, as after a rebase."""
        if self._descends_from(outcome.run) is not False:
            return True
        return outcome.counts_against and self.lineage.has_same_code(outcome.run)

    def _required_passes(self, record: Record, history: list[Outcome]) -> RequiredPasses:
        rated = [
            o.is_pass for o in history if (o.is_pass or o.counts_against) and self.counts(o.run)
        ]
        return rule.required_passes(
            [*record.earlier, *rated], self.settings, is_said_flaky=record.is_said_flaky
        )

    def _standing_failure(
        self, record: Record, attempts: list[Outcome], environment: str
    ) -> Outcome | None:
        """A failure of this same code in this environment, which no passes can outvote."""
        longest_pass = max((outcome.duration for outcome in attempts if outcome.is_pass), default=0)
        failures = [o for o in attempts if o.counts_against and not _was_hurried(o, longest_pass)]
        older = [Outcome("", Status.FAILED, run, time=0) for run in record.earlier_failures]
        for failure in reversed([*older, *failures]):
            run = failure.run
            is_same_environment = not environment or run.environment in ("", environment)
            if is_same_environment and (
                self.is_present(run.revision) or self.lineage.has_same_code(run)
            ):
                return failure
        return None

    def _after_pass(
        self, attempts: list[Outcome], required: RequiredPasses, environment: str
    ) -> ProofState:
        streak = self._streak(attempts, environment)
        passes = _count_runs([o for o in streak if o.run.mode is not RunMode.NEIGHBOURS])
        fresh = [outcome for outcome in streak if self.is_present(outcome.run.revision)]
        confirmations = [outcome.run for outcome in fresh if outcome.run.mode is not RunMode.APART]
        shortfall = None
        if required.passes > self.settings.max_passes:
            shortfall = Shortfall.HIGHER_LIMIT
        elif passes < required.passes:
            shortfall = Shortfall.PASSES
        elif not fresh:
            shortfall = Shortfall.FRESH_PASS
        elif self.wants_neighbours and not confirmations:
            shortfall = Shortfall.NEIGHBOURS
        return ProofState(
            State.UNPROVEN if shortfall else State.PROVEN,
            (fresh or attempts)[-1],
            passes=passes,
            needed=required.passes,
            streak=required.streak,
            shortfall=shortfall,
            confirmations=confirmations,
        )

    def _streak(self, attempts: list[Outcome], environment: str) -> list[Outcome]:
        """The passes since the last failure that count for the present code, oldest first."""
        unbroken = list(takewhile(lambda outcome: outcome.is_pass, reversed(attempts)))[::-1]
        fresh = [outcome for outcome in unbroken if self.is_present(outcome.run.revision)]
        source = (fresh or unbroken)[-1].source
        failed_runs = {outcome.run for outcome in attempts if outcome.counts_against}
        return [
            outcome
            for outcome in unbroken
            if outcome.source == source
            and outcome.run.environment in ("", environment)
            and self._carries_over(outcome.run, failed_runs)
        ]

    def _carries_over(self, run: Run, failed_runs: Collection[Run]) -> bool:
        """Whether a pass of that run's code counts for the present code."""
        if self.is_present(run.revision):
            return True
        is_ancestor = self._descends_from(run) is True
        # Changes that were never committed are nobody's ancestor.
        if not is_ancestor or run.revision.changes not in ("", self.revision.changes):
            return False
        for failed in failed_runs:
            is_same = failed.revision == run.revision and failed.environment in (
                "",
                run.environment,
            )
            if is_same or self.lineage.is_newer(failed, than=run):
                return False
        return not self.lineage.was_undone(run)

    def _is_exempt(self, last: Outcome, environment: str) -> bool:
        is_current = self.is_present(last.run.revision) and last.run.environment in (
            "",
            environment,
        )
        if last.status is not Status.SKIPPED or not is_current:
            return False
        return any(pattern.search(last.detail) for pattern in self.hardware_skips)

    def _descends_from(self, run: Run) -> bool | None:
        """Whether the present code comes from the run's; None if that is not known."""
        commit = run.revision.commit
        if commit == self.revision.commit:
            return True
        return self.lineage.is_ancestor(commit) if commit else None


def _count_runs(passes: list[Outcome]) -> int:
    """Reports that give one test the same time tell of one run, however they were merged."""
    reported = [outcome.time for outcome in passes if outcome.run.mode is RunMode.SUITE]
    return len(passes) - len(reported) + len(set(reported))


def _was_hurried(failure: Outcome, longest_pass: float) -> bool:
    """Whether a sweep gave up on the test sooner than it has since been seen to need."""
    is_our_limit = failure.status is Status.TIMED_OUT and failure.run.mode is not RunMode.SUITE
    return is_our_limit and 0 < failure.duration <= longest_pass


def _held_by(failure: Outcome, required: RequiredPasses) -> ProofState:
    """The state of a test that has passed since this failure of the same code."""
    hold = Hold(
        Question.CHANGE,
        "this same code has failed here, and passes do not outvote that; mend the test, "
        f"or if the machine was at fault, run `unwaive discard {failure.run.short_key}`",
    )
    state = State.FAILING if failure.run.mode is RunMode.NEIGHBOURS else State.FLAKY
    return ProofState(state, failure, needed=required.passes, hold=hold)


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
