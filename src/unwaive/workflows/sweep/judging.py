"""Gives each waiver its verdict, from this sweep's results and from what other platforms have on record."""

from dataclasses import dataclass
from functools import cached_property

from unwaive.lists import ids
from unwaive.lists.waiver import Waiver
from unwaive.proof.evidence import evidence
from unwaive.proof.standing import Standing, State
from unwaive.proof.verdict import Verdict, verdict_of
from unwaive.workflows.ledger import Ledger
from unwaive.workflows.reach import Surveyor
from unwaive.workflows.sweep.narrowing import remainder
from unwaive.workflows.sweep.result import Finding
from unwaive.workflows.sweep.trial import Trial


@dataclass
class Bench:
    surveyor: Surveyor
    ledger: Ledger
    trial: Trial

    def finding(self, waiver: Waiver) -> Finding:
        project, reach = self.surveyor.project, self.surveyor.reach(waiver)
        standings = {platform: self._needed(waiver.test, platform) for platform in reach.platforms}
        verdict = verdict_of(standings)
        sentences = evidence(standings, project.settings.proof)
        is_proven = verdict in (Verdict.FIXED, Verdict.NARROW)
        if reach.gap:
            return Finding(waiver, Verdict.UNPROVEN if is_proven else verdict, [*sentences, reach.gap], standings)
        if not is_proven:
            return Finding(waiver, verdict, sentences, standings)
        no_split = reach.no_split or "a plain list cannot name platforms" * (self.surveyor.waivers.dialect == "plain")
        rest = remainder(waiver, standings, project.preset.rules, may_scope=not no_split)
        if reach.hold or rest == [(waiver.test, waiver.scope)]:
            return Finding(waiver, verdict, [*sentences, f"the line stays: {reach.hold or no_split}"], standings)
        return Finding(waiver, verdict, sentences, standings, rest)

    def _needed(self, name: str, platform: str) -> dict[str, Standing]:
        cases = self._standings(name, platform)
        return {test: each for test, each in cases.items() if self.surveyor.is_needed(test, platform)} or cases

    def _standings(self, name: str, platform: str) -> dict[str, Standing]:
        local = self.trial.cases_of(name)
        if platform == self.trial.platform.name and local is not None:
            return self.trial.standings(name)
        cases = self._recorded_cases(name, platform)
        if cases == []:
            return {name: Standing(State.MISSING, note="no such test")}
        cases = cases or local or [self.surveyor.project.preset.rules.canonical(name)]
        self.ledger.load(cases)
        return {test: self.ledger.standing(test, platform) for test in cases}

    def _recorded_cases(self, name: str, platform: str) -> list[str] | None:
        """What that platform collected for this name, or for the wider name that it was narrowed from."""
        if (name, platform) in self._expansions:
            return self._expansions[name, platform]
        for wider in ids.enclosing(name):
            if cases := [test for test in self._expansions.get((wider, platform), ()) if ids.contains(name, test)]:
                return cases
        return None

    @cached_property
    def _expansions(self) -> dict[tuple[str, str], list[str]]:
        return self.ledger.store.expansions(self.ledger.revision)
