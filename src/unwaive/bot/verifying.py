"""`verify`: exactly the tests that a change unwaives, on the platforms that need it, until they are proven or fail."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

from unwaive.bot.execution import Executor
from unwaive.commands.review.proofs import proofs_of
from unwaive.commands.review.result import RemovalProof
from unwaive.commands.sweep.command import sweep
from unwaive.commands.sweep.request import SweepRequest
from unwaive.evidence.history import ResultHistory
from unwaive.inventory.comparison import compare, versions_since
from unwaive.inventory.load import load_waivers
from unwaive.lists.in_force import Waivers
from unwaive.matrix.stages import Stage
from unwaive.project.project import Project
from unwaive.selection.needs import Need
from unwaive.selection.set_cover import Costs, cheapest


def proofs(project: Project, base: str) -> list[RemovalProof]:
    start = project.repository.merge_base(base)
    changes = compare(project, *versions_since(project, start))
    freed = [each for each in changes if each.change.frees]
    with closing(ResultHistory(project)) as evidence:
        return list(proofs_of(project, start, freed, evidence))


def lacking(found: Iterable[RemovalProof]) -> list[RemovalProof]:
    return [
        proof for proof in found if proof.state in ("unproven", "not run") and proof.passes_needed
    ]


def stages_for(project: Project, wanted: list[RemovalProof]) -> list[Stage]:
    """The cheapest that run these tests, one shard of each."""
    matrix, options = project.matrix, defaultdict(set)
    for proof in wanted:
        for placement in matrix.placements(proof.waiver.test):
            for stage in (stage for stage in placement.stages if stage.platform == proof.platform):
                options[placement.subject, stage.platform].add(stage.family)
    needs = [Need(*key, frozenset(families), "unwaived") for key, families in options.items()]
    chosen = cheapest(needs, Costs(matrix, load_waivers(project, missing_ok=True).list_matcher), ())
    return [stage for stage in matrix.stages if stage.family in chosen and stage.shard == 1]


def verify(executor: Executor, base: str, stages: list[Stage]) -> list[str]:
    """Gives notes; the results go to the store."""
    project = executor.project
    wanted = lacking(proofs(project, base))
    if project.settings.bot.pipeline:
        _through_pipeline(executor, base, stages, wanted)
        return []
    platforms = list(dict.fromkeys(proof.platform for proof in wanted))
    notes = [
        f"there is no runner for {name} here"
        for name in platforms
        if name not in executor.platforms
    ]
    if not (here := [name for name in platforms if name in executor.platforms]):
        return notes
    # As a list of its own: the removed lines, and the remaining ones pinned, so that nothing still waived is run.
    after, removed = (
        project.list_file.read(missing_ok=True),
        dict.fromkeys(proof.waiver for proof in wanted),
    )
    entries = [w._replace(reason=None, comment="") for w in removed] + [
        w._replace(comment="keep") for w in after.waivers
    ]
    request = SweepRequest(
        [waiver.test for waiver in removed], platforms=here, limits=executor.limits
    )
    return (
        notes
        + sweep(
            project, Waivers(replace(after, entries=entries), project.tests.rules), request
        ).notes
    )


def _through_pipeline(
    executor: Executor, base: str, stages: list[Stage], wanted: list[RemovalProof]
) -> None:
    """One run of each test a time, for as long as that brings a proof nearer."""
    while wanted and executor.limits.remaining() > 0:
        tests = defaultdict(list)
        for proof in wanted:
            tests[proof.platform].append(proof.waiver.test)
        if not (chosen := [stage for stage in stages if stage.platform in tests]):
            return
        executor.hand_over(chosen, {"fail_fast": False, "flags": {}}, tests)
        before = {(proof.waiver, proof.platform): proof.passes_needed for proof in wanted}
        now = lacking(proofs(executor.project, base))
        wanted = [
            proof
            for proof in now
            if proof.passes_needed < before.get((proof.waiver, proof.platform), 0)
        ]
