"""A review, as Markdown and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from unwaive.commands.review.result import UNPROVEN, RemovalProof, Review, ReviewFinding
from unwaive.inventory.comparison import ComparedChange
from unwaive.matrix.platforms import UNNAMED
from unwaive.render.diff import change_json, tally
from unwaive.render.markdown import block, bullets, code, table, text
from unwaive.render.plan import as_json as plan_json
from unwaive.selection.plan import Plan
from unwaive.util.files import display_path
from unwaive.util.words import count, format_duration


def render(review: Review) -> str:
    """The review as Markdown."""
    return "\n\n".join(_paragraphs(review)) + "\n"


def _paragraphs(review: Review) -> Iterator[str]:
    yield f"## Waiver review: {review.verdict}"
    if review.changes:
        yield f"Waivers: {tally(review.changes)}."
        yield _change_table(review.changes)
    else:
        yield "No waiver changed."
    if review.proofs:
        yield "### Evidence"
        yield _proof_table(review.proofs)
    # The table of evidence has shown what is unproven.
    if findings := [finding for finding in review.findings if finding.code != UNPROVEN]:
        yield "### Findings"
        yield bullets([_finding_item(finding) for finding in findings])
    if review.plan.command or review.plan.out_of_reach:
        yield "### CI"
        yield from _plan_paragraphs(review.plan)
    if review.related:
        yield "### Earlier changes"
        yield bullets([f"{commit.id[:7]} {text(commit.subject)}" for commit in review.related])
    if review.reviewers:
        yield f"Suggested reviewers: {', '.join(map(code, review.reviewers))}"


def _change_table(changes: Sequence[ComparedChange]) -> str:
    rows = []
    for compared in changes:
        waiver = compared.change.waiver
        reason = text(waiver.reason or "")
        rows.append((compared.change.kind, code(waiver.name), reason, text(compared.outcome)))
    return table(("Change", "Waiver", "Reason", "Effect"), rows)


def _proof_table(proofs: Sequence[RemovalProof]) -> str:
    rows = []
    for proof in proofs:
        platform = "any" if proof.platform == UNNAMED else proof.platform
        needed = ""
        if proof.passes_needed:
            needed = count(proof.passes_needed, "pass", "passes") + _cost(proof.gpu_seconds)
        rows.append((code(proof.waiver.test), text(platform), text(proof.evidence), needed))
    return table(("Test", "Platform", "Evidence", "Still needed"), rows)


def _finding_item(finding: ReviewFinding) -> str:
    item = f"**{finding.severity}** ({finding.code})"
    if finding.path:
        item += " " + code(f"{display_path(finding.path)}:{finding.line}")
    if finding.test:
        item += " " + code(finding.test)
    item += f": {text(finding.message)}"
    if finding.lines:
        before, after = finding.lines
        removed = [f"- {line}" for line in before.splitlines()]
        added = [f"+ {line}" for line in after.splitlines()]
        item += "\n" + block(removed + added, "diff", indent="  ")
    return item


def _plan_paragraphs(plan: Plan) -> Iterator[str]:
    notes = list(plan.out_of_reach)
    if plan.doubts:
        notes.insert(0, f"full run{':' if plan.is_full else ''} {plan.doubts[0]}")
    if notes:
        yield bullets([text(note) for note in notes])
    if plan.command:
        lead = count(len(plan.stages), "stage") + _cost(plan.gpu_seconds)
        if plan.narrowed and plan.narrowed_gpu_seconds is not None:
            lead += f" ({format_duration(plan.narrowed_gpu_seconds)} for only the needed tests)"
        if plan.labels:
            lead += f"; needs the label {', '.join(map(code, plan.labels))}"
        yield f"{lead}:\n{block([plan.command])}"


def _cost(gpu_seconds: float | None) -> str:
    """A clause to append, or nothing if the cost is unknown."""
    if gpu_seconds is None:
        return ""
    return f", about {format_duration(gpu_seconds)} of GPU time"


def as_json(review: Review) -> dict[str, Any]:
    return {
        "verdict": review.verdict,
        "findings": [_finding_json(finding) for finding in review.findings],
        "changes": [change_json(change) for change in review.changes],
        "evidence": [_proof_json(proof) for proof in review.proofs],
        "plan": plan_json(review.plan),
        "related": [{"commit": commit.id, "subject": commit.subject} for commit in review.related],
        "reviewers": review.reviewers,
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
