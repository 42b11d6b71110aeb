"""The verdict on one waiver, with its evidence."""

from dataclasses import dataclass, field

from unwaive.lists.waiver import Name, Waiver
from unwaive.proof.verdict import ProofStates, Verdict


@dataclass(frozen=True)
class Judgement:
    """What is known of a waiver, and what may be done with it."""

    waiver: Waiver
    verdict: Verdict
    evidence: list[str]  # sentences
    proof_states: ProofStates = field(default_factory=dict)
    # The lines that take its place: none to remove it; None to leave it as it is.
    replacement: list[Name] | None = None
