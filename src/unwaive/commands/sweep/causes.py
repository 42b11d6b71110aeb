"""Groups the waivers that stand as they do for one cause."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from unwaive.evidence.judgement import Judgement
from unwaive.proof.explanation import new_reason_of
from unwaive.proof.state import ProofState, State
from unwaive.results.signature import signature_of


def by_cause(judgements: Iterable[Judgement]) -> list[list[Judgement]]:
    """The largest group first."""
    groups = defaultdict(list)
    for judgement in judgements:
        groups[_cause_of(judgement)].append(judgement)
    return sorted(groups.values(), key=len, reverse=True)


def _cause_of(judgement: Judgement) -> Hashable:
    """Its evidence, without the platforms' names and the details of each test."""
    proofs = [proof for cases in judgement.proof_states.values() for proof in cases.values()]
    with_news = [proof for proof in proofs if proof.last] or proofs
    remarks = judgement.evidence[judgement.sentences_on_results :]
    return frozenset(map(_standing_of, with_news)), tuple(remarks)


def _standing_of(proof: ProofState) -> Hashable:
    last = proof.last
    message = signature_of(last.detail, last.test) if last and not last.is_pass else ""
    passes = proof.passes if proof.state in (State.UNPROVEN, State.PROVEN) else 0
    question = proof.open_question
    return proof.state, proof.note, question, passes, message, bool(new_reason_of(proof))
