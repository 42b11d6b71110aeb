"""Run the waived tests, judge each waiver, and remove or narrow those that are proven."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from unwaive.commands.sweep.request import SweepRequest
from unwaive.commands.sweep.result import SweepResult
from unwaive.commands.sweep.run import SweepRun
from unwaive.evidence.history import ResultHistory, revisions
from unwaive.evidence.judge import WaiverJudge
from unwaive.evidence.judgement import Judgement
from unwaive.evidence.platforms import PlatformResolver
from unwaive.execution import launchers
from unwaive.execution.progress import Progress
from unwaive.inventory import bug_hints, candidates, marks
from unwaive.inventory.ages import origins
from unwaive.inventory.existence import root_advice
from unwaive.lists import edit
from unwaive.lists.in_force import Waivers
from unwaive.loosening.detector import LooseningDetector
from unwaive.matrix.platforms import UNNAMED, Platform
from unwaive.project import access
from unwaive.project.project import Project
from unwaive.proof.verdict import Verdict
from unwaive.pytest_driver.launch import recover
from unwaive.results.export import Export
from unwaive.util import files
from unwaive.util.errors import UnwaiveError


def sweep(
    project: Project,
    waivers: Waivers,
    request: SweepRequest,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> SweepResult:
    project.tests.require_root()
    if request.apply:
        require_persistent_store(project)
    platforms = list(map(project.platforms.resolve, request.platforms or ()))
    if request.run and request.platforms is None:
        platforms = launchers.available_platforms(project, request.platform)
    chosen = candidates.choose_waivers(project, waivers, request.tests, request.bug)
    named = set(chosen) if request.tests else set()
    pins = {w: pin for w in waivers.all if (pin := candidates.pin_of(project, w, w in named))}
    if platforms and (
        new := marks.unapproved(project, (waiver for waiver in chosen if waiver not in pins))
    ):
        request.confirm(new)
        marks.approve(project, new)
    hints = bug_hints.hints(project, chosen, request.fixed_by)
    with closing(ResultHistory(project)) as evidence:
        recover(project.state.folder() / "runs", evidence.store.record)
        code_at_start = (
            revisions(project, evidence.folders, python_only=True) if request.apply else None
        )
        sweep_run = SweepRun(
            project,
            waivers,
            evidence,
            request,
            [w for w in chosen if w not in pins],
            pins,
            list(hints),
        )
        try:
            sweep_run.run(platforms, on_progress)
        finally:
            _hand_on(sweep_run, evidence, request)
        platform_sweeps = sweep_run.platform_sweeps
        machine = next(
            (
                t.platform
                for name, t in platform_sweeps.items()
                if name not in launchers.remote_platforms(project)
            ),
            None,
        )
        judge = WaiverJudge(
            PlatformResolver(project, waivers, machine or Platform(UNNAMED)),
            evidence,
            platform_sweeps,
        )
        evidence.load(waiver.test for waiver in chosen)
        judgements = [
            Judgement(w, Verdict.NOT_RUN, [pins[w]]) if w in pins else judge.judge(w)
            for w in chosen
        ]
    judgements = _without_stuck_marks(project, judgements)
    _annotate(project, judgements, hints)
    rounds = [platform_sweep.rounds for platform_sweep in platform_sweeps.values()]
    result = SweepResult(
        judgements, machine.name if machine else None, evidence.revision, list(platform_sweeps)
    )
    result.rounds, result.attempts = (
        max((r.count for r in rounds), default=0),
        sum(r.attempts for r in rounds),
    )
    result.notes += [*sweep_run.notes, *evidence.troubles]
    result.troubles = evidence.troubles
    if not (project.platforms.declared or project.matrix.is_declared):
        result.notes.append("no platforms are declared, so this machine counts as the only one")
    if platforms and access.has_stored_token(project):
        result.notes.append(access.STORED_TOKEN)
    result.notes += root_advice(project, waivers.list_file)
    if request.apply and not result.edits:
        result.notes.append("nothing can go yet, so nothing was changed")
    if any(each.out_of_budget for each in rounds):
        result.notes.append("the budget ran out; the next sweep continues from here")
    if request.apply and result.edits:
        require_persistent_store(project, evidence.troubles)
        if code_at_start != revisions(project, evidence.folders, python_only=True):
            raise UnwaiveError(
                "the code changed during the sweep, so the list was left alone; sweep again"
            )
        _apply(project, waivers, result)
    return result


def _apply(project: Project, waivers: Waivers, result: SweepResult) -> None:
    contents = result.new_contents(project, waivers)
    for path, (old, new) in contents.items():
        files.replace(path, new, old)
    result.written = list(contents)
    before, after = waivers.list_file, project.list_file.read(missing_ok=True)
    rest = [*after.waivers, *(mark for mark in waivers.marks if mark not in result.edits)]
    result.notes += [
        *edit.orphan_notes(before, after),
        *bug_hints.last_gone(project, list(result.edits), rest),
    ]


def _without_stuck_marks(project: Project, judgements: list[Judgement]) -> list[Judgement]:
    stuck = marks.plan_removal(
        project, [judgement.waiver for judgement in judgements if judgement.replacement == []]
    )[1]
    why = "the mark stays: it cannot be taken out without changing more, so remove it by hand"
    return [
        replace(f, evidence=[*f.evidence, why], replacement=None) if f.waiver in stuck else f
        for f in judgements
    ]


def require_persistent_store(project: Project, troubles: Sequence[str] = ()) -> None:
    if os.environ.get("CI", "").lower() in ("", "0", "false"):
        return
    why = "CI machines forget, and without the earlier failures a flaky test gets lucky in the end"
    if troubles:
        raise UnwaiveError(
            f"{troubles[0]}\n{why}, so the list was left alone; mend that and sweep again"
        )
    if not (project.settings.database or project.settings.results.ref):
        raise UnwaiveError(
            f'{why}; before changing the list in CI, set `database`, or ref = "refs/unwaive/results" under [results]'
        )


def _hand_on(sweep_run: SweepRun, evidence: ResultHistory, request: SweepRequest) -> None:
    """Even after an interruption: a failure that is lost makes the next proof too cheap."""
    if not request.export:
        evidence.share()
        return
    expansions = {
        (name, evidence.revision): platform_sweep.expansions
        for name, platform_sweep in sweep_run.platform_sweeps.items()
    }
    files.overwrite(request.export, Export(evidence.recorded, expansions).to_bytes())


def _annotate(project: Project, judgements: list[Judgement], hints: bug_hints.Hints) -> None:
    proven = [
        judgement
        for judgement in judgements
        if judgement.verdict in (Verdict.FIXED, Verdict.NARROW)
    ]
    watch, ages = (
        LooseningDetector(project),
        origins(project, [judgement.waiver for judgement in proven]),
    )
    for judgement in judgements:
        if hint := hints.get(judgement.waiver):
            still_fails = judgement.verdict in (Verdict.FAILING, Verdict.FLAKY)
            judgement.evidence.append(
                hint + ", but the test still fails: reopen it, or cite another" * still_fails
            )
        if judgement.waiver in ages and (commit := ages[judgement.waiver].commit):
            judgement.loosened.extend(watch.since([commit.id], judgement.waiver.enclosing_id))
            judgement.evidence.extend(
                f"warning: unwaived while loosened: {each}" for each in judgement.loosened
            )
