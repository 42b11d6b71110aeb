"""One exact review of a change, computed offline."""

from collections.abc import Iterator
from dataclasses import replace

from unwaive.commands.check.command import check
from unwaive.commands.review import people, waiver_findings, wording
from unwaive.commands.review.proofs import commit_to_judge
from unwaive.commands.review.removals import prove_removals
from unwaive.commands.review.result import Review, ReviewFinding
from unwaive.commands.review.untried import untried_starts
from unwaive.history import History
from unwaive.inventory.ages import history_of
from unwaive.inventory.comparison import Comparison
from unwaive.inventory.load import load_waivers
from unwaive.inventory.versions import versions_since
from unwaive.project import past
from unwaive.project.application import as_applied
from unwaive.project.project import Project
from unwaive.selection.plan import plan
from unwaive.util.diagnostics import Severity


def review(
    project: Project, base: str, title: str | None = None, description: str | None = None
) -> Review:
    """Reviews the work tree against the commit at which it left `base`."""
    start = project.repository.merge_base(base)
    tip = project.repository.commit_of(base)
    comparison = Comparison(*versions_since(project, start))
    changes = comparison.changes
    freed = comparison.freed
    target = as_applied(past.as_of(project, tip))
    history = history_of(target, tip) or History()
    project = _with_list_of(comparison.after.project, project)
    in_force = load_waivers(project, missing_ok=True)
    proofs = prove_removals(project, start, comparison, commit_to_judge(project, start, freed))

    findings = list(waiver_findings.surroundings(comparison))
    findings += waiver_findings.overridden_pins(changes)
    findings += untried_starts(project, comparison)
    findings += waiver_findings.resurrections(project, changes, history, target)
    has_waivers = comparison.before.waivers.all or comparison.after.waivers.all
    if project.lists.present or has_waivers:
        findings += _new_lints(project, base)
    findings += filter(None, (proof.finding for proof in proofs))
    findings += waiver_findings.loosenings(project, freed, history, start)
    findings += waiver_findings.left_behind(project, freed, in_force)
    findings += wording.unkept_promises(project, _titles(project, start, title), in_force)
    findings += wording.check_title(project, title, description or "")
    findings += wording.check_description(description)

    related = people.related_commits(project, changes, history)
    reviewers = people.suggest_reviewers(project, changes, related, start)
    return Review(changes, proofs, findings, plan(project, base, comparison), related, reviewers)


def _with_list_of(after: Project, project: Project) -> Project:
    """The project, reading the list that pytest applies after the change."""
    if project.is_scratch:  # It has found that list already, and must keep the base's settings.
        return replace(project, applies_list=after.applies_list)
    return after


def _new_lints(project: Project, base: str) -> Iterator[ReviewFinding]:
    for lint in check(project.offline(), base=base).diagnostics:
        if lint.severity is not Severity.NOTE:
            yield ReviewFinding(
                lint.code, lint.severity, lint.message, lint.test, lint.path, lint.line
            )


def _titles(project: Project, start: str, title: str | None) -> list[str]:
    """The pull request's title, or else those of its commits."""
    if title is not None:
        return [title]
    return (project.repository.ask("log", "--format=%s", f"{start}..HEAD") or "").splitlines()
