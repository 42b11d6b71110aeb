"""The evidence for each removal, on each platform that it frees."""

import math
from collections.abc import Iterator

from unwaive.commands.review import vanished
from unwaive.commands.review.result import (
    ALL_PLATFORMS,
    OTHER_PLATFORMS,
    RemovalProof,
    RemovalState,
)
from unwaive.evidence.history import ResultHistory
from unwaive.evidence.judge import WaiverJudge
from unwaive.evidence.platforms import PlatformResolver
from unwaive.inventory.comparison import ComparedChange
from unwaive.inventory.load import load_waivers
from unwaive.lists.waiver import MarkPlace, Waiver
from unwaive.matrix.platforms import UNNAMED, Platform
from unwaive.project.project import Project
from unwaive.proof import rule
from unwaive.proof.explanation import explain
from unwaive.proof.state import ProofState, State
from unwaive.results.outcome import Status
from unwaive.util.words import count


def history_for(project: Project, start: str, freed: list[ComparedChange]) -> ResultHistory:
    """A change that only takes marks out is judged by the code before it, which a sweep ran with them lifted."""
    removed = [each.change.waiver for each in freed if each.change.waiver.mark]
    if not removed:
        return ResultHistory(project)
    from unwaive.marks.removal import without_marks

    past = project.at_commit(start).tree
    for path in set(project.repository.changed_since(start)) - {project.list_path}:
        own = [waiver for waiver in removed if waiver.mark and waiver.mark.path == path]
        if not own or without_marks(
            past.read(path) or b"", own, project.tests.imports.names_taken_from(path)
        )[0] != project.tree.read(path):
            return ResultHistory(project)
    return ResultHistory(project, start)


def proofs_of(
    project: Project, start: str, freed: list[ComparedChange], evidence: ResultHistory
) -> Iterator[RemovalProof]:
    """The removal of a line that another line makes up for needs no proof."""
    after = load_waivers(project, missing_ok=True)
    judge = WaiverJudge(PlatformResolver(project, after, Platform(UNNAMED)), evidence)
    waivers = {
        each.change.waiver: _by_name(each.change.waiver, evidence)
        for each in freed
        if each.effect and not each.effect.is_none
    }
    lost = vanished.fates(
        project, start, {old: new.test for old, new in waivers.items() if not new.mark}
    )
    for old, waiver in waivers.items():
        if old in lost:
            yield RemovalProof(
                waiver,
                ALL_PLATFORMS,
                RemovalState.ACCEPTED if lost[old].is_harmless else RemovalState.NOT_RUN,
                lost[old].text,
            )
        else:
            yield from _on_each_platform(judge, waiver)


def _by_name(waiver: Waiver, evidence: ResultHistory) -> Waiver:
    """Once a mark is gone, its tests can be found only by name."""
    if not waiver.mark or evidence.is_of_the_past:
        return waiver
    is_exact = "[*" not in waiver.test and waiver.mark.place != MarkPlace.VARIABLE
    return waiver._replace(test=waiver.test if is_exact else waiver.enclosing_id, mark=None)


def _on_each_platform(judge: WaiverJudge, waiver: Waiver) -> Iterator[RemovalProof]:
    project, required = judge.resolver.project, judge.resolver.required_platforms(waiver)
    matcher, by_platform = judge.resolver.waivers.list_matcher, {}
    for platform in required.platforms:
        in_scope, proof_states = (
            project.platforms.resolve(platform).in_scope,
            judge.proof_states(waiver, platform),
        )
        cases = {
            test: proof_state
            for test, proof_state in proof_states.items()
            if not matcher.deciding(test, in_scope)
        }
        if cases and not (required.unknown_reason and platform == UNNAMED):
            by_platform[platform] = cases
    ran_nowhere = all(
        each.state is State.EXEMPT for cases in by_platform.values() for each in cases.values()
    )
    for platform, cases in by_platform.items():
        proof = _proof(project, judge.evidence, waiver, platform, cases)
        yield (
            proof._replace(
                state=RemovalState.NOT_RUN, evidence=f"{proof.evidence}; but it passed nowhere"
            )
            if ran_nowhere
            else proof
        )
    if required.unknown_reason or required.keep_reason:
        yield RemovalProof(
            waiver,
            OTHER_PLATFORMS,
            RemovalState.NOT_RUN,
            required.unknown_reason or required.keep_reason,
        )


def _proof(
    project: Project,
    evidence: ResultHistory,
    waiver: Waiver,
    platform: str,
    cases: dict[str, ProofState],
) -> RemovalProof:
    settings, bar = project.settings.proof, project.settings.review.passes
    present = {
        test: [
            o for o in evidence.history(test, platform) if evidence.rule.is_present(o.run.revision)
        ]
        for test in cases
    }
    for test, outcomes in present.items():
        if failure := next((outcome for outcome in outcomes if outcome.counts_against), None):
            failed = {platform: {test: ProofState(State.FAILING, failure)}}
            return RemovalProof(
                waiver, platform, RemovalState.FAILED, "; ".join(explain(failed, settings))
            )
    said = "; ".join(explain({platform: cases}, settings))
    if all(proof_state.is_cleared for proof_state in cases.values()):
        return RemovalProof(waiver, platform, RemovalState.PROVEN, said)

    lacking = {}
    for test, proof_state in cases.items():
        is_fresh = any(outcome.status is Status.PASSED for outcome in present[test])
        wanted = min(
            bar or math.inf, proof_state.needed or rule.required_passes([], settings).passes
        )
        passes = proof_state.passes if proof_state.state is State.UNPROVEN else 0
        lacking[test] = (
            0 if proof_state.is_cleared else int(max(wanted - passes, not (is_fresh and bar)))
        )
    if not any(lacking.values()):
        passes = min(
            proof_state.passes for proof_state in cases.values() if not proof_state.is_cleared
        )
        rate = math.ceil(100 * rule.rate_ruled_out(passes, 1, settings))
        shown = (
            f"that meets this project's bar, and rules out only a failure rate of {rate}% or more"
        )
        return RemovalProof(
            waiver, platform, RemovalState.ACCEPTED, f"passed {count(passes, 'time')}: {shown}"
        )
    costs = [_gpu_seconds(project, test, platform, cases[test]) for test in lacking]
    total = (
        None
        if None in costs
        else sum((cost or 0) * n for cost, n in zip(costs, lacking.values(), strict=True))
    )
    if not any(
        proof_state.last and proof_state.state is not State.NOT_RUN
        for proof_state in cases.values()
    ):
        said = (
            said
            if any(proof_state.last for proof_state in cases.values())
            else "not run" + f" on {platform}" * (platform != UNNAMED)
        )
        return RemovalProof(
            waiver, platform, RemovalState.NOT_RUN, said, sum(lacking.values()), total
        )
    return RemovalProof(waiver, platform, RemovalState.UNPROVEN, said, sum(lacking.values()), total)


def _gpu_seconds(
    project: Project, test: str, platform: str, proof_state: ProofState
) -> float | None:
    matrix = project.matrix
    gpus = min(
        (s.gpus for p in matrix.placements(test) for s in p.stages if s.platform == platform),
        default=1,
    )
    if proof_state.last and proof_state.last.status is Status.PASSED:
        return proof_state.last.duration * gpus
    seconds = matrix.recorded_seconds(test)
    return None if seconds is None else seconds * gpus
