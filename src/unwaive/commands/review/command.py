"""One exact review of a change, computed offline."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from unwaive.commands import check
from unwaive.commands.review import people, wording
from unwaive.commands.review.proofs import history_for, proofs_of
from unwaive.commands.review.result import Review, ReviewFinding
from unwaive.history import History, waiver_on
from unwaive.inventory.ages import history_of, origin_of_mark
from unwaive.inventory.comparison import ComparedChange, compare, versions_since
from unwaive.inventory.load import load_waivers
from unwaive.lists.document import ListFile
from unwaive.lists.in_force import Waivers
from unwaive.loosening.detector import LooseningDetector
from unwaive.project.project import Project
from unwaive.selection.plan import plan as make_plan
from unwaive.util.diagnostics import Severity
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import count, join_truncated


def review(
    project: Project, base: str, title: str | None = None, description: str | None = None
) -> Review:
    repository = project.repository
    start, tip = repository.merge_base(base), repository.commit_of(base)
    before, after = versions_since(project, start)
    changes = compare(project, before, after)
    freed = [each for each in changes if each.change.frees]
    judged = _under_the_old_bar(project, start) if freed else project
    with closing(history_for(judged, start, freed)) as evidence:
        proofs = list(proofs_of(judged, start, freed, evidence))
    history = history_of(project, tip) or History()
    subjects = (
        [title]
        if title is not None
        else (repository.ask("log", "--format=%s", f"{start}..HEAD") or "").splitlines()
    )
    has_waivers = project.list_path.exists() or before.all or after.all
    everything = load_waivers(project, missing_ok=True)
    lints = check.check(project.offline(), base=base).diagnostics if has_waivers else []
    findings = [
        *_resurrections(
            project, changes, history, project.at_commit(tip).list_file.read(missing_ok=True)
        ),
        *(
            ReviewFinding(d.code, d.severity, d.message, d.test, d.path, d.line)
            for d in lints
            if d.severity is not Severity.NOTE
        ),
        *(finding for proof in proofs if (finding := proof.finding)),
        *_loosened(project, freed, history, start),
        *_left_behind(project, freed, everything),
        *wording.unkept_promises(project, subjects, everything),
        *wording.of_title(project, title, description or ""),
        *wording.of_description(description),
    ]
    related = people.related(project, changes, history)
    reviewers = people.reviewers(project, project.at_commit(start), changes, related, start)
    return Review(changes, proofs, findings, make_plan(project, base), related, reviewers)


def _under_the_old_bar(project: Project, start: str) -> Project:
    """A change cannot lower the bar that its own removals must meet."""
    try:
        old = project.with_settings_of(start)
    except UnwaiveError:  # The change may be the one that mends them.
        return project
    now = project.settings
    settings = replace(old.settings, database=now.database, results=now.results, marks=now.marks)
    return replace(project, settings=settings) if old.settings_file else project


def _resurrections(
    project: Project, changes: list[ComparedChange], history: History, target: ListFile
) -> Iterator[ReviewFinding]:
    """A waiver that comes back under another bug is a new one."""
    present = {waiver.name for waiver in target.waivers}
    for waiver in (
        waiver for each in changes for waiver in each.change.new if waiver.name not in present
    ):
        for span in reversed(history.by_test.get(waiver.test, [])):
            old = waiver_on(span.lines[-1])
            if old and old.name == waiver.name and span.end is not None:
                bugs, own = (set(map(project.bugs.key, each.bugs)) for each in (old, waiver))
                # A plain list's reason stands on another line, so its old bug is not known.
                if own & bugs or (not bugs and (not own or not target.format.holds_reasons)):
                    commit = history.commits[span.end]
                    message = (
                        f"commit {commit.id[:7]} ({commit.subject}) removed this waiver, and it is back; "
                        "drop the line, or cite a new bug if the test fails again"
                    )
                    yield ReviewFinding(
                        "resurrected",
                        Severity.ERROR,
                        message,
                        waiver.test,
                        project.list_path,
                        waiver.line,
                    )
                break


def _loosened(
    project: Project, freed: list[ComparedChange], history: History, start: str
) -> Iterator[ReviewFinding]:
    watch = LooseningDetector(project)
    for waiver in {each.change.waiver.test: each.change.waiver for each in freed}.values():
        came = (
            origin_of_mark(project, waiver, start)
            if waiver.mark
            else history.origin(waiver, committed=True)
        ).commit
        for found in watch.since([start, *([came.id] if came else [])], waiver.enclosing_id):
            message = f"unwaived while loosened: {found.what}"
            yield ReviewFinding(
                "loosened",
                Severity.WARNING,
                message,
                waiver.test,
                found.path,
                found.line,
                (found.old, found.new),
            )


def _left_behind(
    project: Project, freed: list[ComparedChange], after: Waivers
) -> Iterator[ReviewFinding]:
    kept = {waiver for each in freed for waiver in each.change.new}
    for bug in {
        project.bugs.key(bug): bug for each in freed for bug in each.change.waiver.bugs
    }.values():
        if rest := [
            waiver for waiver in after.all if project.bugs.cites(waiver, bug) and waiver not in kept
        ]:
            message = f"{bug} still has {count(len(rest), 'waiver')}: {join_truncated([waiver.name for waiver in rest])}"
            yield ReviewFinding(
                "left-behind",
                Severity.NOTE,
                message,
                rest[0].test,
                after.path_of(rest[0]),
                rest[0].line,
            )
