"""All that is known of the waivers, without running a test."""

import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from unwaive.evidence.history import Ledger
from unwaive.evidence.judge import Bench
from unwaive.evidence.judgement import Finding
from unwaive.evidence.platforms import Surveyor
from unwaive.history import Origin
from unwaive.hosts.bug import Bug
from unwaive.inventory import bug_hints, candidates
from unwaive.inventory.ages import history_of, origins
from unwaive.lists.document import WaiverList
from unwaive.lists.waiver import Waiver
from unwaive.matrix.platforms import UNNAMED, Platform
from unwaive.project.project import Project
from unwaive.proof.state import State
from unwaive.proof.verdict import Verdict, worst
from unwaive.results.outcome import Outcome

RECENT = 20


class Debt(NamedTuple):
    finding: Finding
    origin: Origin
    hint: str
    is_pinned: bool
    waits_for: list[str]
    results: dict[str, list[Outcome]]  # by platform, oldest first


class Loss(NamedTuple):
    platform: str
    waived: int
    listed: int | None  # None where no list says what the platform runs; `waived` then counts lines
    proven: int = 0  # of the waived


@dataclass
class Overview:
    debts: list[Debt]
    bugs: dict[str, Bug]
    losses: list[Loss]
    timeline: list[tuple[int, int]]  # time, and waivers in the list
    commit: str
    notes: list[str]


def overview(project: Project, waivers: WaiverList) -> Overview:
    known = bug_hints.states(project, waivers.waivers)
    hints, ages = bug_hints.hints(project, waivers.waivers, known=known), origins(project, waivers.waivers)
    with closing(Ledger(project)) as ledger:
        ledger.load(waiver.test for waiver in waivers.waivers)
        bench = Bench(Surveyor(project, waivers, Platform(UNNAMED)), ledger)
        debts = [_debt(project, bench, waiver, ages[waiver], hints.get(waiver, "")) for waiver in waivers.waivers]
    problems = dict.fromkeys(f"a bug's state is unknown: {bug.problem}" for bug in known.values() if bug.problem)
    notes = [*ledger.troubles, *list(problems)[:3]]
    return Overview(debts, known, _losses(project, debts), _timeline(project), ledger.revision.commit, notes)


def _debt(project: Project, bench: Bench, waiver: Waiver, origin: Origin, hint: str) -> Debt:
    if pin := candidates.pin_of(project, waiver, asked_by_name=False):
        return Debt(Finding(waiver, Verdict.NOT_RUN, [pin]), origin, hint, True, [], {})
    finding, results, waits_for = bench.finding(waiver), {}, []
    for platform, cases in finding.standings.items():
        outcomes = (each for test in cases for each in bench.ledger.history(test, platform)[-RECENT:])
        results[platform] = sorted(outcomes, key=lambda outcome: outcome.time)[-RECENT:]
        waits_for += [platform] * (worst(cases.values()) in (State.NOT_RUN, State.UNPROVEN))
    is_hopeful = finding.verdict in (Verdict.NOT_RUN, Verdict.UNPROVEN, Verdict.NARROW)
    return Debt(finding, origin, hint, False, waits_for * is_hopeful, results)


def _losses(project: Project, debts: list[Debt]) -> list[Loss]:
    matrix, fleet = project.matrix, project.fleet
    scopes = sorted({scope for debt in debts if (scope := debt.finding.waiver.scope)})
    names = matrix.platforms if matrix.lists else list(fleet.declared) or [*scopes, UNNAMED]
    platforms = {name: fleet.resolve(name) for name in names}
    # By platform, then by entry or line: whether every waiver of it is proven there.
    off: dict[str, dict[object, bool]] = {name: {} for name in names}
    for finding in (debt.finding for debt in debts):
        waiver = finding.waiver
        placed = ((name, each.entry.test) for each in matrix.waived_by(waiver.reach) for name in each.platforms)
        for name, what in placed if matrix.lists else ((name, waiver) for name in names):
            if not waiver.scope or platforms[name].in_scope(waiver.scope):
                is_proven = (
                    finding.replacement is not None and worst(finding.standings.get(name, {}).values()) is State.PROVEN
                )
                off[name][what] = off[name].get(what, True) and is_proven
    listed = Counter(name for name, _ in {(name, p.entry.test) for p in matrix.everything() for name in p.platforms})
    rest = "elsewhere" if len(names) > 1 else "everywhere"
    losses = [
        Loss(rest if name == UNNAMED else name, len(found), listed[name] if matrix.lists else None, sum(found.values()))
        for name, found in off.items()
    ]
    return sorted(losses, key=lambda loss: (-loss.waived / (loss.listed or 1), loss.platform))


def _timeline(project: Project) -> list[tuple[int, int]]:
    """One point for each day on which the list changed. Authors' dates may run backwards, and time may not."""
    history, now = history_of(project), int(time.time())
    by_day, latest = {}, 0
    for commit in history.commits if history else ():
        latest = min(max(latest, commit.time), now)
        by_day[latest // 86400] = latest, commit.waivers
    return list(by_day.values())
