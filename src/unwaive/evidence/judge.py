"""Gives each waiver its verdict, from this sweep's results and from what is on record."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

from unwaive import ids
from unwaive.evidence import reasons
from unwaive.evidence.history import ResultHistory
from unwaive.evidence.judgement import Judgement
from unwaive.evidence.narrowing import Narrowing
from unwaive.evidence.platforms import PlatformResolver, RequiredPlatforms
from unwaive.inventory.placeholders import placeholder_under
from unwaive.inventory.wording import says_flaky
from unwaive.lists import edit
from unwaive.lists.waiver import MarkPlace, Name, SourceMark, Waiver
from unwaive.matrix.facts import MachineFacts
from unwaive.matrix.platforms import Platform
from unwaive.project.project import Project
from unwaive.project.requirements import oldest_python_of
from unwaive.proof.explanation import explain
from unwaive.proof.holds import Hold, Question
from unwaive.proof.state import ProofState, State
from unwaive.proof.verdict import ProofStates, Verdict, verdict_of

_NO_NAME = (
    "what must stay has an id that changes between runs or that the list cannot hold; "
    "give those cases fixed, plain ids"
)


class LiveResults(Protocol):
    """What a sweep has just seen on one platform."""

    def cases_of(self, name: str) -> list[str] | None:
        """The tests behind a lookup key; None if it was not collected."""

    def proof_states(self, name: str) -> dict[str, ProofState]: ...


@dataclass
class WaiverJudge:
    """Decides whether a waiver may go, and what must stay of it."""

    resolver: PlatformResolver
    evidence: ResultHistory
    live: Mapping[str, LiveResults] = field(default_factory=dict)  # by platform
    ignores_reasons: bool = False

    @property
    def project(self) -> Project:
        return self.resolver.project

    def judge(self, waiver: Waiver) -> Judgement:
        required = self.resolver.required_platforms(waiver)
        proofs = {platform: self.proof_states(waiver, platform) for platform in required.platforms}
        sentences = explain(proofs, self.project.settings.proof)
        judgement = Judgement(waiver, verdict_of(proofs), sentences, proofs)
        if not judgement.verdict.frees_tests:
            return _adding(judgement, required.unknown_reason)
        if required.unknown_reason:
            return _adding(replace(judgement, verdict=Verdict.UNPROVEN), required.unknown_reason)
        freeing = {
            platform: cases
            for platform, cases in proofs.items()
            if any(proof.is_cleared for proof in cases.values())
        }
        if hold := self.hold_on_cases(waiver, freeing) or self.hold_on_wording(waiver, proofs):
            return _adding(replace(judgement, verdict=Verdict.UNPROVEN, hold=hold), str(hold))
        if waiver.mark:
            return _with_mark_removed(judgement, waiver.mark, required)
        return self._with_line_narrowed(judgement, required)

    def tests_freed(self, waivers: Iterable[Waiver], platform: Platform) -> set[str]:
        """The proven tests that no waiver would cover there, once these had been edited."""
        replacements = {}
        proven: set[str] = set()
        still_marked: set[str] = set()
        for waiver in waivers:
            judgement = self.judge(waiver)
            cases = judgement.proof_states.get(platform.name, {})
            if judgement.replacement is not None:
                replacements[waiver] = judgement.replacement
                proven.update(test for test in cases if cases[test].state is State.PROVEN)
            elif waiver.mark:
                still_marked.update(cases)
        deciding = self.resolver.waivers.list_matcher_after(replacements).deciding
        return {test for test in proven - still_marked if not deciding(test, platform.in_scope)}

    def hold_on_wording(self, waiver: Waiver, proofs: ProofStates) -> Hold | None:
        """The holds that follow from how the waiver and its test are written."""
        return placeholder_under(self.project, waiver) or self._unanswered_reason(waiver, proofs)

    def proof_states(self, waiver: Waiver, platform: str) -> dict[str, ProofState]:
        """The state of those of the waiver's tests that this platform runs."""
        cases = self._states_of_cases(waiver, platform)
        if waiver.mark and all(proof.state is State.MISSING for proof in cases.values()):
            if waiver.mark.condition:
                return {waiver.test: ProofState(State.EXEMPT, note="its condition is false")}
            return {waiver.test: ProofState(State.NOT_RUN, note="no collected test has this mark")}
        needed = {test: cases[test] for test in cases if self.resolver.is_needed(test, platform)}
        return needed or cases

    def _with_line_narrowed(self, judgement: Judgement, required: RequiredPlatforms) -> Judgement:
        if required.keep_reason:
            return _adding(judgement, f"the line stays: {required.keep_reason}")
        waiver = judgement.waiver
        waivers = self.resolver.waivers
        no_split_reason = required.no_split_reason or self._why_no_scopes()
        narrowing = Narrowing(self.project, waivers, waiver)
        rest = narrowing.remainder(judgement.proof_states, may_scope=not no_split_reason)
        if rest == [Name(waiver.test, waiver.scope)]:
            is_split = no_split_reason and len(required.platforms) > 1
            return _adding(
                judgement, f"the line stays: {no_split_reason if is_split else _NO_NAME}"
            )
        if not edit.reads_back(waivers.list_file, waiver, rest):
            return _adding(judgement, f"the line stays: {_NO_NAME}")
        return replace(judgement, replacement=rest)

    def _why_no_scopes(self) -> str:
        list_format = self.resolver.waivers.list_file.format
        if list_format.holds_scopes:
            return ""
        return (
            f"a {list_format.name} list cannot name platforms; sweep on the others too, "
            "or correct `platforms` in the settings"
        )

    def _states_of_cases(self, waiver: Waiver, platform: str) -> dict[str, ProofState]:
        name = waiver.lookup_key
        live = self.live.get(platform)
        if live and live.cases_of(name) is not None:
            return live.proof_states(name)
        cases = self._collected(name, platform)
        if cases is None:
            cases = self._likely_cases(name, platform)
        if not cases:
            return {name: ProofState(State.MISSING, note="no such test")}
        self.evidence.load(cases)
        is_said_flaky = says_flaky(waiver)
        return {
            test: self.evidence.proof_state(test, platform, is_said_flaky=is_said_flaky)
            for test in cases
        }

    def _collected(self, name: str, platform: str) -> list[str] | None:
        """What the platform collected for this name or a wider one; None if it never did."""
        expansions = self.evidence.expansions
        if (name, platform) in expansions:
            return expansions[name, platform]
        for wider in ids.enclosing(name):
            tests = expansions.get((wider, platform), ())
            if cases := [test for test in tests if ids.contains(name, test)]:
                return cases
        return None

    def _likely_cases(self, name: str, platform: str) -> list[str]:
        """What this sweep collected elsewhere and what reports showed there; or else the name."""
        own = self.project.tests.rules.canonical(name)
        elsewhere = [test for live in self.live.values() for test in live.cases_of(name) or ()]
        reported = self.evidence.store.tests_within(own, platform)
        return list(dict.fromkeys([*elsewhere, *reported])) or [own]

    def hold_on_cases(self, waiver: Waiver, freeing: ProofStates) -> Hold | None:
        """Reports show some of a name's cases. Only a collection shows that there are no others.

        `freeing` has the platforms on which tests would lose the waiver.
        """
        name = waiver.lookup_key
        own = self.project.tests.rules.canonical(name)
        for platform, cases in freeing.items():
            if own not in cases and self._collected(name, platform) is None:
                advice = f"a sweep on {platform} would collect them"
                return Hold(
                    Question.IDENTITY, f"it may have more cases than are on record; {advice}"
                )
        return None

    def _unanswered_reason(self, waiver: Waiver, proofs: ProofStates) -> Hold | None:
        if self.ignores_reasons:
            return None
        witnesses = [
            reasons.Witness(self.resolver.platform_named(name), _machine_of(cases))
            for name, cases in proofs.items()
        ]
        return reasons.unanswered(
            waiver,
            witnesses,
            are_declared=self.resolver.is_declared,
            oldest_python=self._oldest_python,
        )

    @cached_property
    def _oldest_python(self) -> int:
        return oldest_python_of(self.project)


def _machine_of(cases: Mapping[str, ProofState]) -> MachineFacts:
    """What the machine that last ran one of the cases said of itself."""
    machines = (proof.last.run.machine for proof in cases.values() if proof.last)
    return next(machines, MachineFacts())


def _adding(judgement: Judgement, sentence: str) -> Judgement:
    return replace(judgement, evidence=[*judgement.evidence, sentence]) if sentence else judgement


def _with_mark_removed(
    judgement: Judgement, mark: SourceMark, required: RequiredPlatforms
) -> Judgement:
    if why := required.keep_reason or _why_mark_stays(judgement, mark):
        return _adding(judgement, f"the mark stays: {why}")
    return replace(judgement, replacement=[])


def _why_mark_stays(judgement: Judgement, mark: SourceMark) -> str:
    if judgement.verdict is not Verdict.FIXED:
        advice = "`unwaive import` moves it to the list, where it can be narrowed"
        return f"it is proven only in part; {advice}"
    functions = {
        ids.split(test).function
        for cases in judgement.proof_states.values()
        for test, proof in cases.items()
        if proof.last
    }
    is_shared_parameter = mark.place is MarkPlace.LOOSE_PARAM and len(functions) > 1
    if mark.place is MarkPlace.VARIABLE or is_shared_parameter:
        return "it is shared, so remove it by hand"
    return ""
