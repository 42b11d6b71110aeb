"""Which of a waiver's tests enter probation or leave it, and what the others wait for."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from types import MappingProxyType
from typing import NamedTuple

from unwaive.evidence.history import ResultHistory
from unwaive.lists.in_force import Waivers
from unwaive.lists.probation import is_on_probation
from unwaive.lists.waiver import Marker, Waiver
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.proof import probation
from unwaive.proof.candidate import Route
from unwaive.proof.state import ProofState
from unwaive.proof.verdict import ProofStates
from unwaive.results.outcome import Outcome, RunMode, Status

_WHAT_ENDS_IT = {Status.TIMED_OUT: "hung", Status.CRASHED: "crashed"}


class ProbationPolicy(NamedTuple):
    """How a command uses probation. Lines leave it even where it is off."""

    is_on: bool = False
    hints: Mapping[Waiver, str] = MappingProxyType({})  # why their bugs seem to be over
    ignores_setbacks: bool = False


@dataclass(frozen=True)
class Probation:
    """Applies the rules of `proof/probation.py` to a project's waivers."""

    project: Project
    evidence: ResultHistory
    waivers: Waivers
    policy: ProbationPolicy
    must_stay: Callable[[Waiver], bool]  # whatever its test's results are

    def route_of(self, waiver: Waiver, test: str) -> Route:
        if not (self.policy.is_on and self._can_hold(waiver)):
            return Route.PROVE
        if waiver.marker is Marker.XFAIL:
            return Route.WATCH
        # An XFAIL would overrule the other line.
        return Route.PROVE if self._lasting_skips(waiver, test) else Route.SCREEN

    def enters(self, waiver: Waiver, test: str, proof: ProofState) -> bool:
        is_ready = probation.is_screened(proof) and self.route_of(waiver, test) is Route.SCREEN
        return is_ready and not self.setback(waiver, test, proof)

    def is_shadowed(self, waiver: Waiver) -> bool:
        """Whether CI could never run its tests, so that a whole proof would free nothing."""
        if not (self.policy.is_on and self._can_hold(waiver) and waiver.marker is Marker.SKIP):
            return False
        return any(
            line.scope in (None, waiver.scope) for line in self._lasting_skips(waiver, waiver.test)
        )

    def leaves(self, waiver: Waiver, proof: ProofState) -> bool:
        return self._is_serving(waiver) and probation.reason_to_leave(proof) is not None

    def setback(self, waiver: Waiver, test: str, proof: ProofState) -> Outcome | None:
        """The failure on probation since which nothing has changed for this test."""
        if self.policy.ignores_setbacks or self.route_of(waiver, test) is not Route.SCREEN:
            return None
        failure = probation.setback(proof, self.policy.hints.get(waiver, ""), time.time())
        is_barring = failure and not self.evidence.checkout.edits.may_have_mended(failure)
        return failure if is_barring else None

    def explain(self, waiver: Waiver, proofs: ProofStates) -> list[str]:
        """What becomes of the tests that are on probation, or are kept from it."""
        if not (self.policy.is_on or is_on_probation(waiver)):
            return []
        sentences = [
            sentence
            for platform, cases in proofs.items()
            for test, proof in cases.items()
            if not proof.is_cleared
            for sentence in self._explain_case(waiver, test, platform, proof)
        ]
        return list(dict.fromkeys(sentences))

    def _can_hold(self, waiver: Waiver) -> bool:
        return not waiver.mark and self.waivers.list_of(waiver).format.holds_markers

    def _lasting_skips(self, waiver: Waiver, test: str) -> list[Waiver]:
        """The other lines that may skip the test where this one does, and that must stay."""
        may_overlap = self.project.platforms.may_overlap
        others = [line for line in self.waivers.list_matcher.covering(test) if line != waiver]
        skips = [line for line in others if line.marker is Marker.SKIP]
        return [
            line for line in skips if may_overlap(line.scope, waiver.scope) and self.must_stay(line)
        ]

    def _is_serving(self, waiver: Waiver) -> bool:
        return is_on_probation(waiver) and self._can_hold(waiver)

    def _explain_case(
        self, waiver: Waiver, test: str, platform: str, proof: ProofState
    ) -> Iterator[str]:
        where = "" if platform == UNNAMED else f" on {platform}"
        if self._is_serving(waiver) and (failure := probation.reason_to_leave(proof)):
            what = _WHAT_ENDS_IT.get(failure.status, "keeps failing")
            yield f"it {what} on probation{where}, so it goes back to SKIP"
        elif self.route_of(waiver, test) is Route.WATCH or self._is_serving(waiver):
            state = "on probation" if self._is_serving(waiver) else "under an XFAIL"
            yield f"{state}{where}: {self._awaited(test, platform, proof)}"
        elif setback := self.setback(waiver, test, proof):
            yield (
                f"its probation{where} failed at {setback.run.revision}; it gets another when the "
                "test or what it imports changes, when its bug closes, or when a sweep names it"
            )
        elif self.route_of(waiver, test) is Route.SCREEN and _is_being_screened(proof):
            yield f"it has hung or crashed{where} before, so probation waits for more passes"

    def _awaited(self, test: str, platform: str, proof: ProofState) -> str:
        """Where its passes are to come from, or why they do not come."""
        repository = self.evidence.repository
        if repository and repository.is_shallow and proof.passes < len(proof.history):
            return "a shallow clone cannot count the passes of older commits; fetch the history"
        if not probation.is_ci_silent(proof, time.time()):
            return "CI supplies its passes"
        if not self._is_run_by_ci(test, platform):
            return (
                "no stage runs it there, so no CI result will arrive; "
                "list it, or set `probation = false` under [sweep]"
            )
        since = "yet"
        if any(outcome.run.mode is RunMode.SUITE for outcome in proof.since_waiver):
            last_run = datetime.fromtimestamp(proof.history[-1].time, UTC)
            since = f"since it last ran, at {last_run:%Y-%m-%d %H:%M} UTC"
        return (
            f"no CI report in which it ran has been ingested {since}; see that CI neither skips it "
            "nor crashes, have CI write --junitxml, and give that to `unwaive ingest`"
        )

    def _is_run_by_ci(self, test: str, platform: str) -> bool:
        matrix = self.project.matrix
        if not matrix.is_declared:
            return True
        return any(platform in each.platforms or each.group.gap for each in matrix.placements(test))


def _is_being_screened(proof: ProofState) -> bool:
    return bool(proof.shortfall and proof.is_fresh and probation.passes_before_entering(proof))
