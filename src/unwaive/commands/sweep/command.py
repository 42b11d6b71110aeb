"""Run the waived tests, judge each waiver, and remove or narrow those that are proven."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from unwaive.commands.sweep.request import Request
from unwaive.commands.sweep.result import SweepResult
from unwaive.commands.sweep.run import Campaign
from unwaive.evidence.history import Ledger, revisions
from unwaive.evidence.judge import Bench
from unwaive.evidence.judgement import Finding
from unwaive.evidence.platforms import Surveyor
from unwaive.execution import launchers
from unwaive.execution.progress import Progress
from unwaive.inventory import bug_hints, candidates, marks
from unwaive.inventory.ages import origins
from unwaive.inventory.existence import root_advice
from unwaive.lists import edit
from unwaive.lists.document import WaiverList
from unwaive.loosening.detector import Loosening
from unwaive.matrix.platforms import UNNAMED, Platform
from unwaive.project import access
from unwaive.project.project import Project
from unwaive.proof.verdict import Verdict
from unwaive.pytest_driver.launch import recover
from unwaive.results.export import Export
from unwaive.util import files
from unwaive.util.errors import UnwaiveError


def sweep(
    project: Project, waivers: WaiverList, request: Request, on_progress: Callable[[Progress], None] = lambda _: None
) -> SweepResult:
    project.require_test_root()
    if request.apply:
        require_memory(project)
    platforms = list(map(project.fleet.resolve, request.platforms or ()))
    if request.run and request.platforms is None:
        platforms = launchers.platforms_at_hand(project, waivers, request.platform)
    chosen = candidates.chosen(project, waivers, request.tests, request.bug)
    named = set(chosen) if request.tests else set()
    pins = {w: pin for w in waivers.waivers if (pin := candidates.pin_of(project, w, w in named))}
    if platforms and (new := marks.unapproved(project, (waiver for waiver in chosen if waiver not in pins))):
        request.confirm(new)
        marks.approve(project, new)
    hints = bug_hints.hints(project, chosen, request.fixed_by)
    with closing(Ledger(project)) as ledger:
        recover(project.state_folder() / "runs", ledger.store.record)
        code_at_start = revisions(project, ledger.folders, python_only=True) if request.apply else None
        campaign = Campaign(project, waivers, ledger, request, [w for w in chosen if w not in pins], pins, list(hints))
        try:
            campaign.run(platforms, on_progress)
        finally:
            _hand_on(campaign, ledger, request)
        trials = campaign.trials
        machine = next((t.platform for name, t in trials.items() if name not in launchers.on_cluster(project)), None)
        bench = Bench(Surveyor(project, waivers, machine or Platform(UNNAMED)), ledger, trials)
        ledger.load(waiver.test for waiver in chosen)
        findings = [Finding(w, Verdict.NOT_RUN, [pins[w]]) if w in pins else bench.finding(w) for w in chosen]
    findings = _without_stuck_marks(project, findings)
    _annotate(project, findings, hints)
    rounds = [trial.rounds for trial in trials.values()]
    result = SweepResult(findings, machine.name if machine else None, ledger.revision, list(trials))
    result.rounds, result.attempts = max((r.count for r in rounds), default=0), sum(r.attempts for r in rounds)
    result.notes += [*campaign.notes, *ledger.troubles]
    result.troubles = ledger.troubles
    if not (project.fleet.declared or project.matrix.is_declared):
        result.notes.append("no platforms are declared, so this machine counts as the only one")
    if platforms and access.has_stored_token(project):
        result.notes.append(access.STORED_TOKEN)
    result.notes += root_advice(project, waivers)
    if request.apply and not result.edits:
        result.notes.append("nothing can go yet, so nothing was changed")
    if any(each.out_of_budget for each in rounds):
        result.notes.append("the budget ran out; the next sweep continues from here")
    if request.apply and result.edits:
        require_memory(project, ledger.troubles)
        if code_at_start != revisions(project, ledger.folders, python_only=True):
            raise UnwaiveError("the code changed during the sweep, so the list was left alone; sweep again")
        _apply(project, waivers, result)
    return result


def _apply(project: Project, waivers: WaiverList, result: SweepResult) -> None:
    contents = result.new_contents(project, waivers)
    for path, (old, new) in contents.items():
        files.replace(path, new, old)
    result.written = list(contents)
    before, after = waivers.with_marks(()), project.list_or_empty()
    rest = after.with_marks([waiver for waiver in waivers.waivers if waiver.mark and waiver not in result.edits])
    result.notes += [*edit.orphan_notes(before, after), *bug_hints.last_gone(project, list(result.edits), rest)]


def _without_stuck_marks(project: Project, findings: list[Finding]) -> list[Finding]:
    stuck = marks.rewritten(project, [finding.waiver for finding in findings if finding.replacement == []])[1]
    why = "the mark stays: it cannot be taken out without changing more, so remove it by hand"
    return [replace(f, evidence=[*f.evidence, why], replacement=None) if f.waiver in stuck else f for f in findings]


def require_memory(project: Project, troubles: Sequence[str] = ()) -> None:
    if os.environ.get("CI", "").lower() in ("", "0", "false"):
        return
    why = "CI machines forget, and without the earlier failures a flaky test gets lucky in the end"
    if troubles:
        raise UnwaiveError(f"{troubles[0]}\n{why}, so the list was left alone; mend that and sweep again")
    if not (project.settings.database or project.settings.results.ref):
        raise UnwaiveError(
            f'{why}; before changing the list in CI, set `database`, or ref = "refs/unwaive/results" under [results]'
        )


def _hand_on(campaign: Campaign, ledger: Ledger, request: Request) -> None:
    """Even after an interruption: a failure that is lost makes the next proof too cheap."""
    if not request.export:
        ledger.share()
        return
    expansions = {(name, ledger.revision): trial.expansions for name, trial in campaign.trials.items()}
    files.overwrite(request.export, Export(ledger.recorded, expansions).to_bytes())


def _annotate(project: Project, findings: list[Finding], hints: bug_hints.Hints) -> None:
    proven = [finding for finding in findings if finding.verdict in (Verdict.FIXED, Verdict.NARROW)]
    watch, ages = Loosening(project), origins(project, [finding.waiver for finding in proven])
    for finding in findings:
        if hint := hints.get(finding.waiver):
            still_fails = finding.verdict in (Verdict.FAILING, Verdict.FLAKY)
            finding.evidence.append(hint + ", but the test still fails: reopen it, or cite another" * still_fails)
        if finding.waiver in ages and (commit := ages[finding.waiver].commit):
            finding.loosened.extend(watch.since([commit.id], finding.waiver.reach))
            finding.evidence.extend(f"warning: unwaived while loosened: {each}" for each in finding.loosened)
