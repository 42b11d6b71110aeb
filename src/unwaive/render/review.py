"""A review as Markdown."""

from collections import Counter
from collections.abc import Iterator

from unwaive.commands.review.result import RemovalProof, Review, ReviewFinding
from unwaive.matrix.platforms import UNNAMED
from unwaive.render.markdown import block, bullets, code, table, text
from unwaive.selection.plan import Plan
from unwaive.util.files import display_path
from unwaive.util.words import count, format_duration


def render(review: Review) -> str:
    return "\n\n".join(_parts(review)) + "\n"


def _parts(review: Review) -> Iterator[str]:
    tally = Counter(each.change.kind for each in review.changes)
    yield f"## Waiver review: {review.verdict}"
    yield (
        f"Waivers: {', '.join(f'{number} {kind}' for kind, number in tally.items())}."
        if tally
        else "No waiver changed."
    )
    if review.changes:
        rows = [
            (kind, code(waiver.name), text(waiver.reason or ""), text(each.outcome))
            for each in review.changes
            for kind, waiver in [(each.change.kind, each.change.waiver)]
        ]
        yield table(("Change", "Waiver", "Reason", "Effect"), rows)
    if review.proofs:
        yield "### Evidence"
        yield table(
            ("Test", "Platform", "Evidence", "Still needed"), list(map(_proof, review.proofs))
        )
    if findings := [finding for finding in review.findings if finding.code != "unproven"]:
        yield "### Findings"
        yield bullets(list(map(_remark, findings)))
    yield from _plan(review.plan)
    if review.related:
        yield "### Earlier changes"
        yield bullets([f"{commit.id[:7]} {text(commit.subject)}" for commit in review.related])
    if review.reviewers:
        yield f"Suggested reviewers: {', '.join(map(code, review.reviewers))}"


def _proof(proof: RemovalProof) -> tuple[str, ...]:
    cost = (
        ""
        if proof.gpu_seconds is None
        else f", about {format_duration(proof.gpu_seconds)} of GPU time"
    )
    needed = count(proof.passes_needed, "pass", "passes") + cost if proof.passes_needed else ""
    return (
        code(proof.waiver.test),
        text("any" if proof.platform == UNNAMED else proof.platform),
        text(proof.evidence),
        needed,
    )


def _remark(finding: ReviewFinding) -> str:
    place = [code(f"{display_path(finding.path)}:{finding.line}")] if finding.path else []
    about = " ".join([*place, *([code(finding.test)] if finding.test else [])])
    line = f"**{finding.severity}** ({finding.code}){f' {about}' if about else ''}: {text(finding.message)}"
    if not finding.lines:
        return line
    changed = [
        f"{sign} {each}"
        for sign, side in zip("-+", finding.lines, strict=True)
        for each in side.splitlines()
    ]
    return f"{line}\n{block(changed, 'diff', '  ')}"


def _plan(plan: Plan) -> Iterator[str]:
    if not (plan.command or plan.out_of_reach):
        return
    yield "### CI"
    if notes := [f"full run: {doubt}" for doubt in plan.doubts[:1]] + plan.out_of_reach:
        yield bullets(list(map(text, notes)))
    if plan.command:
        cost = (
            ""
            if plan.gpu_seconds is None
            else f", about {format_duration(plan.gpu_seconds)} of GPU time"
        )
        labels = f"; needs the label {', '.join(map(code, plan.labels))}" if plan.labels else ""
        yield f"{count(len(plan.stages), 'stage')}{cost}{labels}:\n{block([plan.command])}"
