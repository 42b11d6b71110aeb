"""New waivers that switch off more than the results on record show to fail."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from unwaive.commands.review.result import TOO_WIDE, ReviewFinding
from unwaive.evidence.history import ResultHistory
from unwaive.inventory.comparison import ComparedChange
from unwaive.inventory.reach import ELSEWHERE, reach_of
from unwaive.lists.changes import ChangeKind
from unwaive.lists.waiver import Name, Waiver
from unwaive.project.project import Project
from unwaive.results.outcome import Outcome
from unwaive.util.diagnostics import Severity
from unwaive.util.words import count, join_truncated

_RECENT = 10  # results of one test on one platform


def too_wide(
    project: Project, changes: Sequence[ComparedChange], evidence: ResultHistory
) -> Iterator[ReviewFinding]:
    for compared in changes:
        if compared.change.kind not in (ChangeKind.ADDED, ChangeKind.WIDENED):
            continue
        waiver = compared.change.new[0]
        has_failed = _recent_failures(project, waiver, evidence)
        failing = [name for name in has_failed if has_failed[name]]
        passing = [name for name in has_failed if not has_failed[name]]
        if failing and (message := _describe(waiver, failing, passing)):
            yield ReviewFinding(
                TOO_WIDE, Severity.WARNING, message, waiver.test, waiver.path, waiver.line
            )


def _recent_failures(project: Project, waiver: Waiver, evidence: ResultHistory) -> dict[Name, bool]:
    """For each test and platform that it covers and that has results: whether any is a failure."""
    covered = {platform.name for platform in reach_of(project, waiver).platforms}
    outcomes: dict[Name, list[Outcome]] = defaultdict(list)
    for outcome, is_discarded in evidence.store.results_within(waiver.shown_test):
        is_covered = outcome.run.platform in covered or ELSEWHERE.name in covered
        if is_covered and not is_discarded and (outcome.is_pass or outcome.counts_against):
            outcomes[Name(outcome.test, outcome.run.platform)].append(outcome)
    return {
        name: any(outcome.counts_against for outcome in own[-_RECENT:])
        for name, own in outcomes.items()
    }


def _describe(waiver: Waiver, failing: list[Name], passing: list[Name]) -> str:
    """Nothing if no whole platform and no whole case has only passed."""
    bad_platforms = sorted({str(name.scope) for name in failing})
    good_platforms = sorted({str(name.scope) for name in passing}.difference(bad_platforms))
    bad_cases = sorted({name.test for name in failing})
    good_cases = {name.test for name in passing}.difference(bad_cases)
    clauses = []
    if good_platforms:
        scopes = join_truncated([f"full:{platform}/" for platform in bad_platforms])
        advice = f"start the line with {scopes}"
        if waiver.mark:
            advice = "give the mark a condition"
        elif len(bad_platforms) > 1:
            advice = f"write one line for each, starting with {scopes}"
        clauses.append(
            f"it has failed only on {join_truncated(bad_platforms)}, and passes on "
            f"{join_truncated(good_platforms)}; {advice}"
        )
    if good_cases:
        names = join_truncated([test.rpartition("::")[2] for test in bad_cases])
        clauses.append(
            f"it covers {count(len(good_cases), 'test')} with only passes on record; "
            f"waive just {names}"
        )
    return "; and ".join(clauses)
