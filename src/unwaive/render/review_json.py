"""A review as JSON."""

from typing import Any

from unwaive.commands.review.next_step import next_step
from unwaive.commands.review.result import RemovalProof, Review, ReviewFinding
from unwaive.commands.review.summary import effort_of, risk_of
from unwaive.render.diff import change_json
from unwaive.render.plan import as_json as plan_json
from unwaive.util.files import display_path


def as_json(review: Review) -> dict[str, Any]:
    return {
        "verdict": review.verdict,
        "risk": risk_of(review)._asdict(),
        "effort": effort_of(review)._asdict(),
        "next_step": next_step(review)._asdict(),
        "findings": [_finding_json(finding) for finding in review.findings],
        "changes": [change_json(change) for change in review.changes],
        "evidence": [_proof_json(proof) for proof in review.proofs],
        "plan": plan_json(review.plan),
        "related": [{"commit": commit.id, "subject": commit.subject} for commit in review.related],
        "reviewers": review.reviewers,
        "history": {test: record._asdict() for test, record in review.records.items()},
        "claims": [claim._asdict() for claim in review.claims],
        "qa": review.qa_advice or None,
    }


def _finding_json(finding: ReviewFinding) -> dict[str, Any]:
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "test": finding.test,
        "path": display_path(finding.path) if finding.path else None,
        "line": finding.line,
        "lines": finding.lines,
    }


def _proof_json(proof: RemovalProof) -> dict[str, Any]:
    return {
        "test": proof.waiver.test,
        "scope": proof.waiver.scope,
        "platform": proof.platform,
        "state": proof.state,
        "evidence": proof.evidence,
        "passes_needed": proof.passes_needed,
        "gpu_seconds": proof.gpu_seconds,
    }
