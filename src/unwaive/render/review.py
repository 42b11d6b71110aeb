"""A review as Markdown."""

from collections import Counter
from collections.abc import Iterator

from unwaive.commands.review.result import Proof, Remark, Review
from unwaive.matrix.platforms import UNNAMED
from unwaive.render.markdown import block, bullets, code, table, text
from unwaive.selection.plan import Plan
from unwaive.util.files import shown
from unwaive.util.words import count, span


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
        yield table(("Test", "Platform", "Evidence", "Still needed"), list(map(_proof, review.proofs)))
    if remarks := [remark for remark in review.remarks if remark.code != "unproven"]:
        yield "### Findings"
        yield bullets(list(map(_remark, remarks)))
    yield from _plan(review.plan)
    if review.related:
        yield "### Earlier changes"
        yield bullets([f"{commit.id[:7]} {text(commit.subject)}" for commit in review.related])
    if review.reviewers:
        yield f"Suggested reviewers: {', '.join(map(code, review.reviewers))}"


def _proof(proof: Proof) -> tuple[str, ...]:
    cost = "" if proof.gpu_seconds is None else f", about {span(proof.gpu_seconds)} of GPU time"
    needed = count(proof.passes_needed, "pass", "passes") + cost if proof.passes_needed else ""
    return (
        code(proof.waiver.test),
        text("any" if proof.platform == UNNAMED else proof.platform),
        text(proof.evidence),
        needed,
    )


def _remark(remark: Remark) -> str:
    place = [code(f"{shown(remark.path)}:{remark.line}")] if remark.path else []
    about = " ".join([*place, *([code(remark.test)] if remark.test else [])])
    line = f"**{remark.severity}** ({remark.code}){f' {about}' if about else ''}: {text(remark.message)}"
    if not remark.lines:
        return line
    changed = [f"{sign} {each}" for sign, side in zip("-+", remark.lines, strict=True) for each in side.splitlines()]
    return f"{line}\n{block(changed, 'diff', '  ')}"


def _plan(plan: Plan) -> Iterator[str]:
    if not (plan.command or plan.out_of_reach):
        return
    yield "### CI"
    if notes := [f"full run: {doubt}" for doubt in plan.doubts[:1]] + plan.out_of_reach:
        yield bullets(list(map(text, notes)))
    if plan.command:
        cost = "" if plan.gpu_seconds is None else f", about {span(plan.gpu_seconds)} of GPU time"
        labels = f"; needs the label {', '.join(map(code, plan.labels))}" if plan.labels else ""
        yield f"{count(len(plan.stages), 'stage')}{cost}{labels}:\n{block([plan.command])}"
