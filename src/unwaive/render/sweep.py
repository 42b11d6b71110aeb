"""A sweep's result, as a table and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from unwaive.commands.sweep.result import SweepResult
from unwaive.evidence.judgement import Judgement
from unwaive.lists.probation import is_on_probation
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.proof.verdict import Verdict, worst
from unwaive.render import forecast
from unwaive.render.terminal import DIM, paint
from unwaive.render.waivers import waiver_json
from unwaive.util.files import display_path
from unwaive.util.words import count, join_truncated

# Where more than _MAX_ALIKE waivers were not run for one reason, only the first few are shown.
_MAX_ALIKE = 6
_EXAMPLES_OF_ALIKE = 3
_EVIDENCE_INDENT = " " * 18
_COLOURS = {
    Verdict.FIXED: "green",
    Verdict.NARROW: "cyan",
    Verdict.UNPROVEN: "blue",
    Verdict.FLAKY: "yellow",
    Verdict.FAILING: "red",
    Verdict.MISSING: "magenta",
    Verdict.NOT_RUN: DIM,
}


def as_json(result: SweepResult, project: Project, pull_requests: Sequence[str]) -> dict[str, Any]:
    waivers = [_judgement_json(judgement) for judgement in result.judgements]
    return {
        "platform": result.platform,
        "commit": result.revision.commit or None,
        "waivers": waivers,
        "rounds": result.rounds,
        "attempts": result.attempts,
        "applied": bool(result.written),
        "commit_message": result.commit_message(project) if result.written else None,
        "forecast": None if result.forecast is None else forecast.as_json(result.forecast),
        "notes": [*result.notes, *result.announced],
        "pull_requests": pull_requests,
    }


def _judgement_json(judgement: Judgement) -> dict[str, Any]:
    states = {platform: worst(cases.values()) for platform, cases in judgement.proof_states.items()}
    replacement = None
    if judgement.replacement is not None:
        replacement = list(map(_successor_json, judgement.replacement))
    return waiver_json(judgement.waiver) | {
        "verdict": judgement.verdict,
        "evidence": "; ".join(judgement.evidence),
        "held_by": judgement.held_by,
        "platforms": states,
        "edit": judgement.edit,
        "replacement": replacement,
    }


def _successor_json(line: Waiver) -> dict[str, Any]:
    fields: dict[str, Any] = {"test": line.test, "scope": line.scope}
    return fields | {"probation": True} if is_on_probation(line) else fields


def as_text(result: SweepResult, project: Project, *, suggest_apply: bool) -> Iterator[str]:
    if result.forecast is not None:
        has_neighbours_run = result.has_last_step and not project.settings.sweep.probation
        yield from forecast.as_text(result.forecast, has_neighbours_run=has_neighbours_run)
        yield from (paint(f"note: {note}") for note in result.notes)
        return
    order = list(Verdict)
    judgements = sorted(result.judgements, key=lambda judgement: order.index(judgement.verdict))
    if judgements:
        yield from _table(judgements)
    yield "\n" + _summary(result, judgements)
    for note in result.notes:
        yield paint(f"note: {note}")
    if result.written:
        paths = join_truncated([display_path(path) for path in result.written])
        yield f"\nUpdated {paths}. A commit message:\n"
        yield paint(result.commit_message(project).rstrip())
    elif result.edits and suggest_apply:
        edits = result.headline()
        yield f"Run this again with --apply to {edits}; what is proven is not run again."


def _table(judgements: list[Judgement]) -> Iterator[str]:
    yield paint(f"{'verdict':8}  {'line':>4}  waiver and evidence", bold=True)
    shown = _without_repeats(judgements)
    for judgement in shown:
        yield from _row(judgement)
    if hidden := len(judgements) - len(shown):
        yield (
            f"and {hidden:,} more that were not run for the same reasons; "
            "--format json has them all"
        )


def _without_repeats(judgements: list[Judgement]) -> list[Judgement]:
    """Keeps only a few examples of the many waivers that were not run for one reason."""
    not_run = [judgement for judgement in judgements if judgement.verdict is Verdict.NOT_RUN]
    totals = Counter(tuple(judgement.evidence) for judgement in not_run)
    seen: Counter[tuple[str, ...]] = Counter()
    kept = []
    for judgement in judgements:
        reason = tuple(judgement.evidence)
        seen[reason] += 1
        if totals[reason] <= _MAX_ALIKE or seen[reason] <= _EXAMPLES_OF_ALIKE:
            kept.append(judgement)
    return kept


def _row(judgement: Judgement) -> Iterator[str]:
    waiver = judgement.waiver
    verdict = paint(f"{judgement.verdict:8}", _COLOURS[judgement.verdict], bold=True)
    yield f"{verdict}  {waiver.line:>4}  {paint(waiver.name)}"
    sentences = list(judgement.evidence)
    if judgement.replacement:
        sentences.append(f"what stays: {join_truncated(judgement.successor_names)}")
    for sentence in sentences:
        yield _EVIDENCE_INDENT + paint(sentence, DIM)


def _summary(result: SweepResult, judgements: list[Judgement]) -> str:
    summary = count(len(judgements), "waiver")
    if verdicts := Counter(judgement.verdict for judgement in judgements):
        summary += ": " + ", ".join(f"{number} {verdict}" for verdict, number in verdicts.items())
    return f"{summary} ({count(result.attempts, 'test run')} in {count(result.rounds, 'round')})"
