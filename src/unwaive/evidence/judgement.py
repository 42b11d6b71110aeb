"""The verdict on one waiver, with its evidence."""

from dataclasses import dataclass, field

from unwaive.lists.waiver import Name, Waiver
from unwaive.proof.holds import Hold, Question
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
    hold: Hold | None = None  # of the waiver as a whole

    @property
    def held_by(self) -> Question | None:
        """The first of the five questions that keeps some of the waiver."""
        proofs = (proof for cases in self.proof_states.values() for proof in cases.values())
        open_questions = {proof.open_question for proof in proofs}
        if self.hold:
            open_questions.add(self.hold.question)
        return next((question for question in Question if question in open_questions), None)
