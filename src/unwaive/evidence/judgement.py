"""The verdict on one waiver, with its evidence."""

from dataclasses import dataclass, field

from unwaive.lists.edit import Name
from unwaive.lists.waiver import Waiver
from unwaive.loosening.weakening import Weakening
from unwaive.proof.verdict import Standings, Verdict


@dataclass(frozen=True)
class Finding:
    waiver: Waiver
    verdict: Verdict
    evidence: list[str]
    standings: Standings = field(default_factory=dict)
    # The lines that take its place: none to remove it; None to leave it as it is.
    replacement: list[Name] | None = None
    loosened: list[Weakening] = field(default_factory=list)
