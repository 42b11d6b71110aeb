"""All that is known of the waivers, without running a test."""

import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from unwaive.evidence.history import ResultHistory
from unwaive.evidence.judge import WaiverJudge
from unwaive.evidence.judgement import Judgement
from unwaive.evidence.platforms import PlatformResolver
from unwaive.history import Origin
from unwaive.hosts.bug import Bug
from unwaive.inventory import bug_hints, candidates
from unwaive.inventory.ages import history_of, origins
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Waiver
from unwaive.matrix.platforms import UNNAMED, Platform
from unwaive.project.project import Project
from unwaive.proof.state import State
from unwaive.proof.verdict import Verdict, worst
from unwaive.results.outcome import Outcome

RECENT = 20


class WaiverRow(NamedTuple):
    judgement: Judgement
    origin: Origin
    hint: str
    is_pinned: bool
    waits_for: list[str]
    results: dict[str, list[Outcome]]  # by platform, oldest first


class CoverageLoss(NamedTuple):
    platform: str
    waived: int
    listed: int | None  # None where no list says what the platform runs; `waived` then counts lines
    proven: int = 0  # of the waived


@dataclass
class Overview:
    rows: list[WaiverRow]
    bugs: dict[str, Bug]
    losses: list[CoverageLoss]
    timeline: list[tuple[int, int]]  # time, and waivers in the list
    commit: str
    notes: list[str]


def overview(project: Project, waivers: Waivers) -> Overview:
    known = bug_hints.states(project, waivers.all)
    hints, ages = (
        bug_hints.hints(project, waivers.all, known=known),
        origins(project, waivers.all),
    )
    with closing(ResultHistory(project)) as evidence:
        evidence.load(waiver.test for waiver in waivers.all)
        judge = WaiverJudge(PlatformResolver(project, waivers, Platform(UNNAMED)), evidence)
        rows = [
            _debt(project, judge, waiver, ages[waiver], hints.get(waiver, ""))
            for waiver in waivers.all
        ]
    problems = dict.fromkeys(
        f"a bug's state is unknown: {bug.problem}" for bug in known.values() if bug.problem
    )
    notes = [*evidence.troubles, *list(problems)[:3]]
    return Overview(
        rows, known, _losses(project, rows), _timeline(project), evidence.revision.commit, notes
    )


def _debt(
    project: Project, judge: WaiverJudge, waiver: Waiver, origin: Origin, hint: str
) -> WaiverRow:
    if pin := candidates.pin_of(project, waiver, asked_by_name=False):
        return WaiverRow(Judgement(waiver, Verdict.NOT_RUN, [pin]), origin, hint, True, [], {})
    judgement, results, waits_for = judge.judge(waiver), {}, []
    for platform, cases in judgement.proof_states.items():
        outcomes = (
            each for test in cases for each in judge.evidence.history(test, platform)[-RECENT:]
        )
        results[platform] = sorted(outcomes, key=lambda outcome: outcome.time)[-RECENT:]
        waits_for += [platform] * (worst(cases.values()) in (State.NOT_RUN, State.UNPROVEN))
    is_hopeful = judgement.verdict in (Verdict.NOT_RUN, Verdict.UNPROVEN, Verdict.NARROW)
    return WaiverRow(judgement, origin, hint, False, waits_for * is_hopeful, results)


def _losses(project: Project, rows: list[WaiverRow]) -> list[CoverageLoss]:
    matrix, fleet = project.matrix, project.platforms
    scopes = sorted({scope for row in rows if (scope := row.judgement.waiver.scope)})
    names = matrix.platform_names if matrix.lists else list(fleet.declared) or [*scopes, UNNAMED]
    platforms = {name: fleet.resolve(name) for name in names}
    # By platform, then by entry or line: whether every waiver of it is proven there.
    off: dict[str, dict[object, bool]] = {name: {} for name in names}
    for judgement in (row.judgement for row in rows):
        waiver = judgement.waiver
        placed = (
            (name, each.entry.test)
            for each in matrix.waived_by(waiver.enclosing_id)
            for name in each.platforms
        )
        for name, what in placed if matrix.lists else ((name, waiver) for name in names):
            if not waiver.scope or platforms[name].in_scope(waiver.scope):
                is_proven = (
                    judgement.replacement is not None
                    and worst(judgement.proof_states.get(name, {}).values()) is State.PROVEN
                )
                off[name][what] = off[name].get(what, True) and is_proven
    listed = Counter(
        name
        for name, _ in {(name, p.entry.test) for p in matrix.everything() for name in p.platforms}
    )
    rest = "elsewhere" if len(names) > 1 else "everywhere"
    losses = [
        CoverageLoss(
            rest if name == UNNAMED else name,
            len(found),
            listed[name] if matrix.lists else None,
            sum(found.values()),
        )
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
