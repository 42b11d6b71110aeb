"""Gives each waiver its verdict, from this sweep's results and from what is on record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from unwaive import ids
from unwaive.evidence.history import ResultHistory
from unwaive.evidence.judgement import Judgement
from unwaive.evidence.narrowing import remainder
from unwaive.evidence.platforms import PlatformResolver
from unwaive.lists.waiver import MarkPlace, Name, SourceMark, Waiver
from unwaive.proof.explanation import explain
from unwaive.proof.state import ProofState, State
from unwaive.proof.verdict import ProofStates, Verdict, verdict_of

_PLAIN = "a plain list cannot name platforms; sweep on the others too, or correct `platforms` in the settings"


class LiveResults(Protocol):
    """What a sweep has just seen on one platform."""

    def cases_of(self, name: str) -> list[str] | None: ...

    def proof_states(self, name: str) -> dict[str, ProofState]: ...


@dataclass
class WaiverJudge:
    resolver: PlatformResolver
    evidence: ResultHistory
    platform_sweeps: Mapping[str, LiveResults] = field(default_factory=dict)  # by platform

    def judge(self, waiver: Waiver) -> Judgement:
        project, required = self.resolver.project, self.resolver.required_platforms(waiver)
        proof_states = {
            platform: self.proof_states(waiver, platform) for platform in required.platforms
        }
        verdict = verdict_of(proof_states)
        sentences = explain(proof_states, project.settings.proof)
        is_proven = verdict in (Verdict.FIXED, Verdict.NARROW)
        if gap := required.unknown_reason or (
            is_proven and self._uncollected(waiver.lookup_key, proof_states)
        ):
            return Judgement(
                waiver, Verdict.UNPROVEN if is_proven else verdict, [*sentences, gap], proof_states
            )
        if not is_proven:
            return Judgement(waiver, verdict, sentences, proof_states)
        if waiver.mark:
            why = required.keep_reason or _why_a_mark_stays(waiver.mark, verdict, proof_states)
            return Judgement(
                waiver,
                verdict,
                sentences + [f"the mark stays: {why}"] * bool(why),
                proof_states,
                None if why else [],
            )
        no_split_reason = required.no_split_reason or _PLAIN * (
            not self.resolver.waivers.list_file.format.holds_scopes
        )
        rest = remainder(waiver, proof_states, project.tests.rules, may_scope=not no_split_reason)
        if required.keep_reason or rest == [Name(waiver.test, waiver.scope)]:
            return Judgement(
                waiver,
                verdict,
                [*sentences, f"the line stays: {required.keep_reason or no_split_reason}"],
                proof_states,
            )
        return Judgement(waiver, verdict, sentences, proof_states, rest)

    def proof_states(self, waiver: Waiver, platform: str) -> dict[str, ProofState]:
        """Of its tests, those that this platform runs."""
        cases = self._proof_states(waiver.lookup_key, platform)
        if waiver.mark and all(each.state is State.MISSING for each in cases.values()):
            if waiver.mark.condition:
                return {waiver.test: ProofState(State.EXEMPT, note="its condition is false")}
            return {waiver.test: ProofState(State.NOT_RUN, note="no collected test has this mark")}
        return {
            test: each for test, each in cases.items() if self.resolver.is_needed(test, platform)
        } or cases

    def _proof_states(self, name: str, platform: str) -> dict[str, ProofState]:
        if (
            platform in self.platform_sweeps
            and self.platform_sweeps[platform].cases_of(name) is not None
        ):
            return self.platform_sweeps[platform].proof_states(name)
        cases = self._collected(name, platform)
        if cases == []:
            return {name: ProofState(State.MISSING, note="no such test")}
        own = self.resolver.project.tests.rules.canonical(name)
        if (
            cases is None
        ):  # What this sweep collected elsewhere, and what reports showed there, is the best guess.
            elsewhere = (
                test
                for platform_sweep in self.platform_sweeps.values()
                for test in platform_sweep.cases_of(name) or ()
            )
            cases = list(
                dict.fromkeys([*elsewhere, *self.evidence.store.tests_within(own, platform)])
            ) or [own]
        self.evidence.load(cases)
        return {test: self.evidence.proof_state(test, platform) for test in cases}

    def _uncollected(self, name: str, proof_states: Mapping[str, Mapping[str, ProofState]]) -> str:
        """Reports show some of a name's cases. Only a collection shows that there are no others."""
        own = self.resolver.project.tests.rules.canonical(name)
        for platform, cases in proof_states.items():
            if (
                own not in cases
                and any(s.is_cleared for s in cases.values())
                and self._collected(name, platform) is None
            ):
                return f"it may have more cases than are on record; a sweep on {platform} would collect them"
        return ""

    def _collected(self, name: str, platform: str) -> list[str] | None:
        """What that platform collected for this name or a wider one."""
        expansions = self.evidence.expansions
        if (name, platform) in expansions:
            return expansions[name, platform]
        for wider in ids.enclosing(name):
            if cases := [
                test for test in expansions.get((wider, platform), ()) if ids.contains(name, test)
            ]:
                return cases
        return None


def _why_a_mark_stays(mark: SourceMark, verdict: Verdict, proof_states: ProofStates) -> str:
    functions = {
        ids.split(test).function
        for cases in proof_states.values()
        for test, each in cases.items()
        if each.last
    }
    if verdict is not Verdict.FIXED:
        return "it is proven only in part; `unwaive import` moves it to the list, where it can be narrowed"
    is_shared = mark.place is MarkPlace.VARIABLE or (
        mark.place is MarkPlace.LOOSE_PARAM and len(functions) > 1
    )
    return "it is shared, so remove it by hand" if is_shared else ""
