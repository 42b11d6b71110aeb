"""A sweep's result, as a table and as JSON."""

from collections import Counter
from typing import Any

from unwaive.cli import output
from unwaive.cli.output import paint
from unwaive.commands.sweep.result import SweepResult
from unwaive.evidence.judgement import Finding
from unwaive.lists.waiver import scoped
from unwaive.project.project import Project
from unwaive.proof.verdict import Verdict, worst
from unwaive.util.files import shown
from unwaive.util.words import count, some

_MOST_ALIKE = 3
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
        "waivers": [_finding_json(finding) for finding in result.findings],
        "rounds": result.rounds,
        "attempts": result.attempts,
        "applied": bool(result.written),
        "commit_message": result.commit_message(project) if result.written else None,
        "notes": result.notes,
    }


def _finding_json(finding: Finding) -> dict[str, Any]:
    replacement = finding.replacement
    return output.waiver_json(finding.waiver) | {
        "verdict": finding.verdict,
        "evidence": "; ".join(finding.evidence),
        "platforms": {platform: worst(cases.values()) for platform, cases in finding.standings.items()},
        "replacement": None if replacement is None else [{"test": t, "scope": s} for t, s in replacement],
    }


def say(project: Project, result: SweepResult, *, suggest: bool) -> None:
    order = list(Verdict)
    findings = sorted(result.findings, key=lambda finding: order.index(finding.verdict))
    if findings:
        output.say(paint(f"{'verdict':8}  {'line':>4}  waiver and evidence", bold=True))
    alike = Counter(tuple(finding.evidence) for finding in findings if finding.verdict is Verdict.NOT_RUN)
    said: Counter[tuple[str, ...]] = Counter()
    for finding in findings:
        said[excuse := tuple(finding.evidence)] += 1
        if alike[excuse] > 2 * _MOST_ALIKE and said[excuse] > _MOST_ALIKE:
            continue
        verdict = paint(f"{finding.verdict:8}", _COLOURS[finding.verdict], bold=True)
        output.say(f"{verdict}  {finding.waiver.line:>4}  {paint(finding.waiver.name)}")
        rest = [f"what stays: {some([scoped(*name) for name in finding.replacement])}"] if finding.replacement else []
        for sentence in finding.evidence + rest:
            output.say(" " * 18 + paint(sentence, "dim"))
    if unsaid := sum(number - _MOST_ALIKE for number in alike.values() if number > 2 * _MOST_ALIKE):
        output.say(f"and {unsaid:,} more that were not run for the same reasons; --format json has them all")
    tally = ", ".join(f"{number} {verdict}" for verdict, number in Counter(f.verdict for f in findings).items())
    effort = f"{count(result.attempts, 'test run')} in {count(result.rounds, 'round')}"
    output.say(f"\n{count(len(findings), 'waiver')}{f': {tally}' if tally else ''} ({effort})")
    for note in result.notes:
        output.say(paint(f"note: {note}"))
    if result.written:
        output.say(f"\nUpdated {some(list(map(shown, result.written)))}. A commit message:\n")
        output.say(paint(result.commit_message(project).rstrip()))
    elif result.edits and suggest:
        output.say(f"Run this again with --apply to {result.headline()}; what is proven is not run again.")
