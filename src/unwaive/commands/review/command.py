"""One exact review of a change, computed offline."""

from collections.abc import Iterator
from dataclasses import replace

from unwaive.commands.check import check
from unwaive.commands.review import people, waiver_findings, wording
from unwaive.commands.review.proofs import commit_to_judge, proofs_of
from unwaive.commands.review.result import RemovalProof, Review, ReviewFinding
from unwaive.evidence.history import open_history
from unwaive.history import History
from unwaive.inventory.ages import history_of
from unwaive.inventory.comparison import ComparedChange, compare, versions_since
from unwaive.inventory.load import load_waivers
from unwaive.project.project import Project
from unwaive.selection.plan import plan
from unwaive.util.diagnostics import Severity
from unwaive.util.errors import UnwaiveError


def review(
    project: Project, base: str, title: str | None = None, description: str | None = None
) -> Review:
    """Reviews the work tree against the commit at which it left `base`."""
    start = project.repository.merge_base(base)
    tip = project.repository.commit_of(base)
    before, after = versions_since(project, start)
    changes = compare(project, before, after)
    freed = [compared for compared in changes if compared.change.frees]
    proofs = _proofs(project, start, freed)
    history = history_of(project, tip) or History()
    in_force = load_waivers(project, missing_ok=True)

    findings = list(waiver_findings.resurrections(project, changes, history, tip))
    if project.list_path.exists() or before.all or after.all:
        findings += _new_lints(project, base)
    findings += filter(None, (proof.finding for proof in proofs))
    findings += waiver_findings.loosenings(project, freed, history, start)
    findings += waiver_findings.left_behind(project, freed, in_force)
    findings += wording.unkept_promises(project, _titles(project, start, title), in_force)
    findings += wording.check_title(project, title, description or "")
    findings += wording.check_description(description)

    related = people.related_commits(project, changes, history)
    reviewers = people.suggest_reviewers(project, changes, related, start)
    return Review(changes, proofs, findings, plan(project, base), related, reviewers)


def _proofs(project: Project, start: str, freed: list[ComparedChange]) -> list[RemovalProof]:
    if not freed:
        return []
    project = _under_the_old_bar(project, start)
    with open_history(project, commit_to_judge(project, start, freed)) as evidence:
        return list(proofs_of(project, start, freed, evidence))


def _under_the_old_bar(project: Project, start: str) -> Project:
    """The project with its old settings, so that a change cannot lower its own bar."""
    try:
        old = project.with_settings_of(start)
    except UnwaiveError:  # The change may be the one that mends them.
        return project
    if not old.settings_file:
        return project
    now = project.settings
    settings = replace(old.settings, database=now.database, results=now.results, marks=now.marks)
    return replace(project, settings=settings)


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
