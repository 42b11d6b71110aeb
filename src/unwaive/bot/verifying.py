"""`verify`: runs the tests that a change unwaives, where needed, until they are proven or fail."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from unwaive.bot.execution import Executor
from unwaive.commands.review.removals import proofs_since
from unwaive.commands.review.result import ALL_PLATFORMS, RemovalProof, lacking
from unwaive.commands.review.verifying import verify_by_sweep
from unwaive.inventory.load import load_waivers
from unwaive.matrix.platforms import UNNAMED
from unwaive.matrix.stages import Stage
from unwaive.project.project import Project
from unwaive.selection.needs import Need
from unwaive.selection.set_cover import Costs, cheapest


def not_run_by(
    project: Project, stages: Sequence[Stage], proofs: Iterable[RemovalProof]
) -> list[RemovalProof]:
    """The unproven removals whose tests none of the stages runs where the proof is needed."""
    left_out = []
    for proof in proofs:
        placements = project.matrix.known_placements(proof.waiver.enclosing_id)
        running = [stage for each in placements for stage in each.stages if stage in stages]
        is_anywhere = proof.platform in (ALL_PLATFORMS, UNNAMED)
        is_run = any(is_anywhere or stage.platform == proof.platform for stage in running)
        if not (is_run or proof.state.is_enough):
            left_out.append(proof)
    return left_out


def stages_for(project: Project, wanted: list[RemovalProof]) -> list[Stage]:
    """The cheapest stages that run these tests, one shard of each."""
    matrix = project.matrix
    options = defaultdict(set)
    for proof in wanted:
        for placement in matrix.placements(proof.waiver.test):
            for stage in placement.stages:
                if stage.platform == proof.platform:
                    options[placement.subject, stage.platform].add(stage.family)
    needs = [
        Need(test, platform, frozenset(families), "unwaived")
        for (test, platform), families in options.items()
    ]
    matcher = load_waivers(project, missing_ok=True).list_matcher
    chosen = cheapest(needs, Costs(matrix, matcher), ())
    return [stage for stage in matrix.stages if stage.family in chosen and stage.shard == 1]


def verify(executor: Executor, base: str, stages: list[Stage]) -> list[str]:
    """Runs what the proofs lack. Gives notes; the results go to the store."""
    wanted = lacking(proofs_since(executor.project, base))
    if executor.project.settings.bot.pipeline:
        _verify_by_pipeline(executor, base, stages, wanted)
        return []
    return verify_by_sweep(executor.project, wanted, executor.platforms, executor.limits)


def _verify_by_pipeline(
    executor: Executor, base: str, stages: list[Stage], wanted: list[RemovalProof]
) -> None:
    """Asks for one run of each test at a time, for as long as that brings a proof nearer."""
    while wanted and executor.limits.remaining() > 0:
        tests = defaultdict(list)
        for proof in wanted:
            tests[proof.platform].append(proof.waiver.test)
        chosen = [stage for stage in stages if stage.platform in tests]
        if not chosen:
            return
        by_family = {stage.family: tests[stage.platform] for stage in chosen}
        executor.pipeline.run(chosen, fail_fast=False, flags={}, tests=by_family)
        needed_before = {(proof.waiver, proof.platform): proof.passes_needed for proof in wanted}
        wanted = [
            proof
            for proof in lacking(proofs_since(executor.project, base))
            if proof.passes_needed < needed_before.get((proof.waiver, proof.platform), 0)
        ]
