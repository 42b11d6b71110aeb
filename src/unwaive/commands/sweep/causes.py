"""Groups the waivers that stand as they do for one cause."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from unwaive import ids
from unwaive.evidence.judgement import Judgement
from unwaive.proof.explanation import new_reason_of
from unwaive.proof.state import ProofState, State
from unwaive.results.signature import signature_of

# From a failure's detail and its test to what it has in common with others.
_Signer = Callable[[str, str], str]


def by_cause(judgements: Iterable[Judgement]) -> list[list[Judgement]]:
    """The largest group first."""
    alike = _grouped(judgements, signature_of)
    shared = [group for group in alike if len(group) > 1]
    alone = [group[0] for group in alike if len(group) == 1]
    return sorted([*shared, *_grouped(alone, _without_own_case)], key=len, reverse=True)


def _grouped(judgements: Iterable[Judgement], sign: _Signer) -> list[list[Judgement]]:
    groups = defaultdict(list)
    for judgement in judgements:
        groups[_cause_of(judgement, sign)].append(judgement)
    return list(groups.values())


def _without_own_case(detail: str, test: str) -> str:
    """The cases of one function often fail with one message, in which each names itself."""
    case = ids.split(test).case or ""
    for parameter in filter(None, [case, *case.split("-")]):
        detail = re.sub(rf"(?<!\w){re.escape(parameter)}(?!\w)", "CASE", detail)
    return signature_of(detail, test)


def _cause_of(judgement: Judgement, sign: _Signer) -> Hashable:
    """Its evidence, without the platforms' names and the details of each test."""
    proofs = [proof for cases in judgement.proof_states.values() for proof in cases.values()]
    with_news = [proof for proof in proofs if proof.last] or proofs
    remarks = judgement.evidence[judgement.sentences_on_results :]
    return frozenset(_standing_of(proof, sign) for proof in with_news), tuple(remarks)


def _standing_of(proof: ProofState, sign: _Signer) -> Hashable:
    last = proof.last
    message = sign(last.detail, last.test) if last and not last.is_pass else ""
    passes = proof.passes if proof.state in (State.UNPROVEN, State.PROVEN) else 0
    question = proof.open_question
    return proof.state, proof.note, question, passes, message, bool(new_reason_of(proof))
