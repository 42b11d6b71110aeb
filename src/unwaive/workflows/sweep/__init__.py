"""Run the waived tests, judge each waiver, and remove or narrow those that are proven."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from unwaive.errors import UnwaiveError
from unwaive.lists import edit, ids
from unwaive.lists.document import WaiverList
from unwaive.lists.waiver import Waiver
from unwaive.matrix.platforms import UNNAMED, Platform
from unwaive.project import Project
from unwaive.proof.verdict import Verdict
from unwaive.runners.launch import Launcher, Limits, recover
from unwaive.runners.local import LocalRunner
from unwaive.words import did_you_mean, some
from unwaive.workflows.ages import origins
from unwaive.workflows.ledger import Ledger, revisions
from unwaive.workflows.loosening import Loosening
from unwaive.workflows.reach import Surveyor
from unwaive.workflows.sweep import candidates
from unwaive.workflows.sweep.judging import Bench
from unwaive.workflows.sweep.result import Finding, SweepResult
from unwaive.workflows.sweep.rounds import Progress
from unwaive.workflows.sweep.trial import Trial

_LEAST_SECONDS_TO_IMPORT = 20


@dataclass(frozen=True)
class Request:
    tests: Sequence[str] = ()
    platform: str | None = None
    timeout: float | None = None
    budget: float | None = None
    pytest_arguments: Sequence[str] = ()
    apply: bool = False


def sweep(
    project: Project, waivers: WaiverList, request: Request, on_progress: Callable[[Progress], None] = lambda _: None
) -> SweepResult:
    project.require_test_root()
    limits = _limits(project, request)
    machine = _machine(project, waivers, request.platform)
    chosen = candidates.chosen(project, waivers, request.tests)
    named = set(chosen) if request.tests else set()
    pins = {w: pin for w in waivers.waivers if (pin := candidates.pin_of(project, w, w in named))}
    runs_folder = project.state_folder() / "runs"
    with closing(Ledger(project)) as ledger:
        recover(runs_folder, ledger.store.record)
        code_at_start = revisions(project, ledger.folders, python_only=True) if request.apply else None
        with closing(Launcher(LocalRunner(), runs_folder, limits)) as launcher:
            trial = Trial(project, ledger, launcher, machine, request.pytest_arguments, on_progress)
            surveyor = _try(project, waivers, [w for w in chosen if w not in pins], pins, request, trial)
        bench = Bench(surveyor, ledger, {machine.name: trial})
        findings = [Finding(w, Verdict.NOT_RUN, [pins[w]]) if w in pins else bench.finding(w) for w in chosen]
    _warn_of_loosening(project, findings)
    result = SweepResult(findings, machine.name, ledger.revision, trial.rounds.count, trial.rounds.attempts)
    result.notes += trial.warnings
    if not (project.fleet.declared or project.matrix.is_declared):
        result.notes.append("no platforms are declared, so this machine counts as the only one")
    if trial.rounds.out_of_budget:
        result.notes.append("the budget ran out; the next sweep continues from here")
    if request.apply and result.edits:
        if code_at_start != revisions(project, ledger.folders, python_only=True):
            raise UnwaiveError("the code changed during the sweep, so the list was left alone; sweep again")
        edited = edit.rewrite(waivers, result.edits)
        project.save_list(edited, waivers)
        result.applied = True
        result.notes += edit.orphan_notes(waivers, edited)
    return result


def _warn_of_loosening(project: Project, findings: list[Finding]) -> None:
    proven = [finding for finding in findings if finding.verdict in (Verdict.FIXED, Verdict.NARROW)]
    watch, ages = Loosening(project), origins(project, [finding.waiver for finding in proven])
    for finding in proven:
        if commit := ages[finding.waiver].commit:
            finding.loosened.extend(watch.since([commit.id], finding.waiver.test))
            finding.evidence.extend(f"warning: unwaived while loosened: {each}" for each in finding.loosened)


def _limits(project: Project, request: Request) -> Limits:
    settings = project.settings.sweep
    timeout = request.timeout or settings.timeout or project.preset.timeout
    budget = request.budget or settings.budget or math.inf
    return Limits(
        timeout, settings.collect_timeout or max(timeout, _LEAST_SECONDS_TO_IMPORT), time.monotonic() + budget
    )


def _machine(project: Project, waivers: WaiverList, name: str | None) -> Platform:
    machine = project.this_machine(name, waivers)
    declared = list(project.fleet.declared)
    is_known = machine.name in declared
    if not declared and project.matrix.is_declared:  # QA runs on platforms that no table names.
        declared, is_known = project.matrix.platforms, machine.name != UNNAMED
    if declared and not is_known:
        problem = (
            "this machine's platform is not known" if machine.name == UNNAMED else f"{machine.name} is not declared"
        )
        raise UnwaiveError(
            f"{problem}: give --platform or UNWAIVE_PLATFORM one of {some(declared, 12)}"
            + (did_you_mean(machine.name, declared) if machine.name != UNNAMED else "")
        )
    return replace(machine, stage=None)


def _try(
    project: Project, waivers: WaiverList, chosen: list[Waiver], pins: dict[Waiver, str], request: Request, trial: Trial
) -> Surveyor:
    def here(waiver: Waiver, platform: Platform) -> bool:
        """Before collection the tests' system and Python are not known, and a scope that may hold counts."""
        scope = waiver.scope
        return not scope or platform.in_scope(scope) is not False or project.fleet.resolve(scope).name == platform.name

    trial.collect(waiver for waiver in chosen if here(waiver, trial.platform))
    surveyor = Surveyor(project, waivers, trial.platform)
    matcher = project.matcher(waivers)
    wanted = [project.preset.rules.canonical(test) for test in request.tests]
    named = {waiver.test for waiver in chosen if waiver.scope}
    asked_whole = any(ids.has_arguments(test) or ids.regexp_of(test) for test in wanted)

    def excuse(test: str) -> str | None:
        for line in matcher.covering(test):
            if line in pins and here(line, trial.platform):
                return f"pinned by line {line.line}"
        if wanted and not asked_whole and not any(ids.contains(w, test) or ids.contains(test, w) for w in wanted):
            return "not asked for"
        if test not in named and not surveyor.is_needed(test, trial.platform.name):
            return "no stage runs it here"
        return None

    ready = [w for w in chosen if trial.cases_of(w.test) and trial.platform.name in surveyor.reach(w).platforms]
    trial.run(ready, excuse, matcher)
    return surveyor
