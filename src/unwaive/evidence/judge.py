"""Gives each waiver its verdict, from this sweep's results and from what is on record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from unwaive import ids
from unwaive.evidence.history import Ledger
from unwaive.evidence.judgement import Finding
from unwaive.evidence.narrowing import remainder
from unwaive.evidence.platforms import Surveyor
from unwaive.lists.waiver import Mark, Waiver
from unwaive.proof.explanation import evidence
from unwaive.proof.state import Standing, State
from unwaive.proof.verdict import Standings, Verdict, verdict_of

_PLAIN = "a plain list cannot name platforms; sweep on the others too, or correct `platforms` in the settings"


class LiveResults(Protocol):
    """What a sweep has just seen on one platform."""

    def cases_of(self, name: str) -> list[str] | None: ...

    def standings(self, name: str) -> dict[str, Standing]: ...


@dataclass
class Bench:
    surveyor: Surveyor
    ledger: Ledger
    trials: Mapping[str, LiveResults] = field(default_factory=dict)  # by platform

    def finding(self, waiver: Waiver) -> Finding:
        project, reach = self.surveyor.project, self.surveyor.reach(waiver)
        standings = {platform: self.standings(waiver, platform) for platform in reach.platforms}
        verdict = verdict_of(standings)
        sentences = evidence(standings, project.settings.proof)
        is_proven = verdict in (Verdict.FIXED, Verdict.NARROW)
        if gap := reach.gap or (is_proven and self._uncollected(waiver.subject, standings)):
            return Finding(waiver, Verdict.UNPROVEN if is_proven else verdict, [*sentences, gap], standings)
        if not is_proven:
            return Finding(waiver, verdict, sentences, standings)
        if waiver.mark:
            why = reach.hold or _why_a_mark_stays(waiver.mark, verdict, standings)
            return Finding(
                waiver, verdict, sentences + [f"the mark stays: {why}"] * bool(why), standings, None if why else []
            )
        no_split = reach.no_split or _PLAIN * (self.surveyor.waivers.dialect == "plain")
        rest = remainder(waiver, standings, project.preset.rules, may_scope=not no_split)
        if reach.hold or rest == [(waiver.test, waiver.scope)]:
            return Finding(waiver, verdict, [*sentences, f"the line stays: {reach.hold or no_split}"], standings)
        return Finding(waiver, verdict, sentences, standings, rest)

    def standings(self, waiver: Waiver, platform: str) -> dict[str, Standing]:
        """Of its tests, those that this platform runs."""
        cases = self._standings(waiver.subject, platform)
        if waiver.mark and all(each.state is State.MISSING for each in cases.values()):
            if waiver.mark.condition:
                return {waiver.test: Standing(State.EXEMPT, note="its condition is false")}
            return {waiver.test: Standing(State.NOT_RUN, note="no collected test has this mark")}
        return {test: each for test, each in cases.items() if self.surveyor.is_needed(test, platform)} or cases

    def _standings(self, name: str, platform: str) -> dict[str, Standing]:
        if platform in self.trials and self.trials[platform].cases_of(name) is not None:
            return self.trials[platform].standings(name)
        cases = self._collected(name, platform)
        if cases == []:
            return {name: Standing(State.MISSING, note="no such test")}
        own = self.surveyor.project.preset.rules.canonical(name)
        if cases is None:  # What this sweep collected elsewhere, and what reports showed there, is the best guess.
            elsewhere = (test for trial in self.trials.values() for test in trial.cases_of(name) or ())
            cases = list(dict.fromkeys([*elsewhere, *self.ledger.store.tests_within(own, platform)])) or [own]
        self.ledger.load(cases)
        return {test: self.ledger.standing(test, platform) for test in cases}

    def _uncollected(self, name: str, standings: Mapping[str, Mapping[str, Standing]]) -> str:
        """Reports show some of a name's cases. Only a collection shows that there are no others."""
        own = self.surveyor.project.preset.rules.canonical(name)
        for platform, cases in standings.items():
            if (
                own not in cases
                and any(s.is_cleared for s in cases.values())
                and self._collected(name, platform) is None
            ):
                return f"it may have more cases than are on record; a sweep on {platform} would collect them"
        return ""

    def _collected(self, name: str, platform: str) -> list[str] | None:
        """What that platform collected for this name or a wider one."""
        expansions = self.ledger.expansions
        if (name, platform) in expansions:
            return expansions[name, platform]
        for wider in ids.enclosing(name):
            if cases := [test for test in expansions.get((wider, platform), ()) if ids.contains(name, test)]:
                return cases
        return None


def _why_a_mark_stays(mark: Mark, verdict: Verdict, standings: Standings) -> str:
    functions = {ids.split(test).function for cases in standings.values() for test, each in cases.items() if each.last}
    if verdict is not Verdict.FIXED:
        return "it is proven only in part; `unwaive import` moves it to the list, where it can be narrowed"
    is_shared = mark.place == "variable" or (mark.place == "loose-param" and len(functions) > 1)
    return "it is shared, so remove it by hand" if is_shared else ""
