"""The lines that take a waiver's place, as its tests are freed, enter probation or leave it."""

from dataclasses import dataclass
from functools import cached_property

from unwaive import ids
from unwaive.evidence.narrowing import Fate, Fates, Narrowing
from unwaive.evidence.probation import Probation
from unwaive.lists import probation as lines
from unwaive.lists.waiver import Marker, Name, Waiver
from unwaive.proof.probation import time_limit
from unwaive.proof.state import ProofState
from unwaive.proof.verdict import ProofStates


@dataclass(frozen=True)
class Succession:
    """One line's tests, and what becomes of each."""

    probation: Probation
    waiver: Waiver
    proofs: ProofStates
    may_loosen: bool = True  # if not, tests can only go back to SKIP

    @property
    def starts_probation(self) -> bool:
        return self._present_fate is Fate.SKIP and self._has_fate(Fate.XFAIL)

    @property
    def ends_probation(self) -> bool:
        return self._present_fate is Fate.XFAIL and self._has_fate(Fate.SKIP)

    @property
    def loosened(self) -> ProofStates:
        """The platforms on which some test would start to run, or could no longer fail."""
        return {
            platform: self.proofs[platform]
            for platform, cases in self.fates.items()
            if min(cases.values()) < self._present_fate
        }

    @cached_property
    def fates(self) -> dict[str, Fates]:
        """By platform."""
        return {
            platform: {test: self._fate_of(test, proof) for test, proof in cases.items()}
            for platform, cases in self.proofs.items()
        }

    def successors(self, *, may_scope: bool) -> list[Waiver]:
        narrowing = Narrowing(self.probation.project, self.probation.waivers, self.waiver)
        remainder = narrowing.remainder(self.fates, may_scope=may_scope)
        return [self._line(name, fate) for name, fate in remainder.items()]

    @property
    def _present_fate(self) -> Fate:
        return Fate.SKIP if self.waiver.marker is Marker.SKIP else Fate.XFAIL

    def _has_fate(self, fate: Fate) -> bool:
        return any(fate in cases.values() for cases in self.fates.values())

    def _fate_of(self, test: str, proof: ProofState) -> Fate:
        if self.probation.leaves(self.waiver, proof):
            return Fate.SKIP
        if self.may_loosen and proof.is_cleared:
            return Fate.FREE
        if self.may_loosen and self.probation.enters(self.waiver, test, proof):
            return Fate.XFAIL
        return self._present_fate

    def _line(self, name: Name, fate: Fate) -> Waiver:
        line = self.waiver._replace(test=name.test, scope=name.scope)
        if fate is self._present_fate:
            return line
        if fate is Fate.SKIP:
            return lines.off_probation(line)
        return lines.on_probation(line, time_limit(self._passing_within(name)))

    def _passing_within(self, name: Name) -> list[ProofState]:
        is_whole = name.test == self.waiver.test
        return [
            proof
            for platform, cases in self.proofs.items()
            if name.scope in (platform, self.waiver.scope)
            for test, proof in cases.items()
            if proof.streak and (is_whole or ids.contains(name.test, test))
        ]
