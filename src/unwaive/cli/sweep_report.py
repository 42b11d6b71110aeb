"""A sweep's result, as a table and as JSON."""

from collections import Counter
from typing import Any

from unwaive.cli import output
from unwaive.cli.output import paint
from unwaive.commands.sweep.result import SweepResult
from unwaive.evidence.judgement import Judgement
from unwaive.project.project import Project
from unwaive.proof.verdict import Verdict, worst
from unwaive.util.files import display_path
from unwaive.util.words import count, join_truncated

_MAX_ALIKE = 3
_COLOURS = {
    Verdict.FIXED: "green",
    Verdict.NARROW: "cyan",
    Verdict.UNPROVEN: "blue",
    Verdict.FLAKY: "yellow",
    Verdict.FAILING: "red",
    Verdict.MISSING: "magenta",
    Verdict.NOT_RUN: "dim",
}


def as_json(project: Project, result: SweepResult) -> dict[str, Any]:
    return {
        "platform": result.platform,
        "commit": result.revision.commit or None,
        "waivers": [_finding_json(judgement) for judgement in result.judgements],
        "rounds": result.rounds,
        "attempts": result.attempts,
        "applied": bool(result.written),
        "commit_message": result.commit_message(project) if result.written else None,
        "notes": result.notes,
    }


def _finding_json(judgement: Judgement) -> dict[str, Any]:
    replacement = judgement.replacement
    return output.waiver_json(judgement.waiver) | {
        "verdict": judgement.verdict,
        "evidence": "; ".join(judgement.evidence),
        "platforms": {
            platform: worst(cases.values()) for platform, cases in judgement.proof_states.items()
        },
        "replacement": None
        if replacement is None
        else [{"test": t, "scope": s} for t, s in replacement],
    }


def say(project: Project, result: SweepResult, *, suggest: bool) -> None:
    order = list(Verdict)
    judgements = sorted(result.judgements, key=lambda judgement: order.index(judgement.verdict))
    if judgements:
        output.say(paint(f"{'verdict':8}  {'line':>4}  waiver and evidence", bold=True))
    alike = Counter(
        tuple(judgement.evidence)
        for judgement in judgements
        if judgement.verdict is Verdict.NOT_RUN
    )
    said: Counter[tuple[str, ...]] = Counter()
    for judgement in judgements:
        said[excuse := tuple(judgement.evidence)] += 1
        if alike[excuse] > 2 * _MAX_ALIKE and said[excuse] > _MAX_ALIKE:
            continue
        verdict = paint(f"{judgement.verdict:8}", _COLOURS[judgement.verdict], bold=True)
        output.say(f"{verdict}  {judgement.waiver.line:>4}  {paint(judgement.waiver.name)}")
        rest = (
            [f"what stays: {join_truncated([str(name) for name in judgement.replacement])}"]
            if judgement.replacement
            else []
        )
        for sentence in judgement.evidence + rest:
            output.say(" " * 18 + paint(sentence, "dim"))
    if unsaid := sum(number - _MAX_ALIKE for number in alike.values() if number > 2 * _MAX_ALIKE):
        output.say(
            f"and {unsaid:,} more that were not run for the same reasons; --format json has them all"
        )
    tally = ", ".join(
        f"{number} {verdict}" for verdict, number in Counter(f.verdict for f in judgements).items()
    )
    effort = f"{count(result.attempts, 'test run')} in {count(result.rounds, 'round')}"
    output.say(f"\n{count(len(judgements), 'waiver')}{f': {tally}' if tally else ''} ({effort})")
    for note in result.notes:
        output.say(paint(f"note: {note}"))
    if result.written:
        output.say(
            f"\nUpdated {join_truncated(list(map(display_path, result.written)))}. A commit message:\n"
        )
        output.say(paint(result.commit_message(project).rstrip()))
    elif result.edits and suggest:
        output.say(
            f"Run this again with --apply to {result.headline()}; what is proven is not run again."
        )
