"""The evidence for each removal, on each platform that it frees."""

import math
from collections.abc import Iterator

from unwaive.commands.review import vanished
from unwaive.commands.review.result import Proof
from unwaive.evidence.history import Ledger
from unwaive.evidence.judge import Bench
from unwaive.evidence.platforms import Surveyor
from unwaive.inventory import marks
from unwaive.inventory.comparison import Compared
from unwaive.lists.waiver import Waiver
from unwaive.matrix.platforms import UNNAMED, Platform
from unwaive.project.project import Project
from unwaive.proof import rule
from unwaive.proof.explanation import evidence
from unwaive.proof.state import Standing, State
from unwaive.results.outcome import Status
from unwaive.util.words import count


def ledger_for(project: Project, start: str, freed: list[Compared]) -> Ledger:
    """A change that only takes marks out is judged by the code before it, which a sweep ran with them lifted."""
    removed = [each.change.waiver for each in freed if each.change.waiver.mark]
    if not removed:
        return Ledger(project)
    from unwaive.marks.removal import without_marks

    past = project.at_commit(start).tree
    exported = marks.exported_by(project, {waiver.mark.path for waiver in removed if waiver.mark})
    for path in set(project.repository.changed_since(start)) - {project.list_path}:
        own = [waiver for waiver in removed if waiver.mark and waiver.mark.path == path]
        if not own or without_marks(past.read(path) or b"", own, exported[path])[0] != project.tree.read(path):
            return Ledger(project)
    return Ledger(project, start)


def proofs_of(project: Project, start: str, freed: list[Compared], ledger: Ledger) -> Iterator[Proof]:
    """The removal of a line that another line makes up for needs no proof."""
    after = project.list_or_empty()
    bench = Bench(Surveyor(project, after, Platform(UNNAMED)), ledger)
    waivers = {
        each.change.waiver: _by_name(each.change.waiver, ledger)
        for each in freed
        if each.effect and not each.effect.is_none
    }
    lost = vanished.fates(project, start, {old: new.test for old, new in waivers.items() if not new.mark})
    for old, waiver in waivers.items():
        if old in lost:
            yield Proof(waiver, "all", "accepted" if lost[old].is_harmless else "not run", lost[old].text)
        else:
            yield from _on_each_platform(bench, waiver)


def _by_name(waiver: Waiver, ledger: Ledger) -> Waiver:
    """Once a mark is gone, its tests can be found only by name."""
    if not waiver.mark or ledger.is_of_the_past:
        return waiver
    is_exact = "[*" not in waiver.test and waiver.mark.place != "variable"
    return waiver._replace(test=waiver.test if is_exact else waiver.reach, mark=None)


def _on_each_platform(bench: Bench, waiver: Waiver) -> Iterator[Proof]:
    project, reach = bench.surveyor.project, bench.surveyor.reach(waiver)
    matcher, by_platform = project.matcher(bench.surveyor.waivers), {}
    for platform in reach.platforms:
        in_scope, standings = project.fleet.resolve(platform).in_scope, bench.standings(waiver, platform)
        cases = {test: standing for test, standing in standings.items() if not matcher.deciding(test, in_scope)}
        if cases and not (reach.gap and platform == UNNAMED):
            by_platform[platform] = cases
    ran_nowhere = all(each.state is State.EXEMPT for cases in by_platform.values() for each in cases.values())
    for platform, cases in by_platform.items():
        proof = _proof(project, bench.ledger, waiver, platform, cases)
        yield (
            proof._replace(state="not run", evidence=f"{proof.evidence}; but it passed nowhere")
            if ran_nowhere
            else proof
        )
    if reach.gap or reach.hold:
        yield Proof(waiver, "others", "not run", reach.gap or reach.hold)


def _proof(project: Project, ledger: Ledger, waiver: Waiver, platform: str, cases: dict[str, Standing]) -> Proof:
    settings, bar = project.settings.proof, project.settings.review.passes
    present = {
        test: [o for o in ledger.history(test, platform) if ledger.judge.is_present(o.run.revision)] for test in cases
    }
    for test, outcomes in present.items():
        if failure := next((outcome for outcome in outcomes if outcome.counts_against), None):
            failed = {platform: {test: Standing(State.FAILING, failure)}}
            return Proof(waiver, platform, "failed", "; ".join(evidence(failed, settings)))
    said = "; ".join(evidence({platform: cases}, settings))
    if all(standing.is_cleared for standing in cases.values()):
        return Proof(waiver, platform, "proven", said)

    lacking = {}
    for test, standing in cases.items():
        is_fresh = any(outcome.status is Status.PASSED for outcome in present[test])
        wanted = min(bar or math.inf, standing.needed or rule.demand([], settings).passes)
        passes = standing.passes if standing.state is State.UNPROVEN else 0
        lacking[test] = 0 if standing.is_cleared else int(max(wanted - passes, not (is_fresh and bar)))
    if not any(lacking.values()):
        passes = min(standing.passes for standing in cases.values() if not standing.is_cleared)
        rate = math.ceil(100 * rule.rate_ruled_out(passes, 1, settings))
        shown = f"that meets this project's bar, and rules out only a failure rate of {rate}% or more"
        return Proof(waiver, platform, "accepted", f"passed {count(passes, 'time')}: {shown}")
    costs = [_gpu_seconds(project, test, platform, cases[test]) for test in lacking]
    total = None if None in costs else sum((cost or 0) * n for cost, n in zip(costs, lacking.values(), strict=True))
    if not any(standing.last and standing.state is not State.NOT_RUN for standing in cases.values()):
        said = (
            said
            if any(standing.last for standing in cases.values())
            else "not run" + f" on {platform}" * (platform != UNNAMED)
        )
        return Proof(waiver, platform, "not run", said, sum(lacking.values()), total)
    return Proof(waiver, platform, "unproven", said, sum(lacking.values()), total)


def _gpu_seconds(project: Project, test: str, platform: str, standing: Standing) -> float | None:
    matrix = project.matrix
    gpus = min((s.gpus for p in matrix.placements(test) for s in p.stages if s.platform == platform), default=1)
    if standing.last and standing.last.status is Status.PASSED:
        return standing.last.duration * gpus
    seconds = matrix.recorded_seconds(test)
    return None if seconds is None else seconds * gpus
