"""The commits whose results still hold, because nothing since could matter to the freed tests."""

from collections.abc import Sequence

from unwaive.commands.review.result import RemovalProof
from unwaive.evidence.history import ResultHistory
from unwaive.inventory.heirs import names_under
from unwaive.project.project import Project
from unwaive.selection.isolation import Isolation

_MAX_COMMITS = 5


def equivalent_commits(
    project: Project, evidence: ResultHistory, proofs: Sequence[RemovalProof], at: str | None
) -> list[str]:
    """Of the latest commits at which the tests passed, those that this clone still has."""
    tests = {name for proof in proofs for name in names_under(project, proof.waiver)}
    outcomes = [each.outcome for test in tests for each in evidence.store.results_within(test)]
    outcomes.sort(key=lambda outcome: outcome.time, reverse=True)
    revisions = dict.fromkeys(outcome.run.revision for outcome in outcomes if outcome.is_pass)
    commits = [
        revision.commit
        for revision in revisions
        if revision.commit and not revision.changes and not evidence.rule.is_present(revision)
    ]
    repository = project.repository
    isolation = Isolation(project.at_commit(at) if at else project, tests)
    return [
        commit
        for commit in filter(repository.find_commit, commits[:_MAX_COMMITS])
        if isolation.is_untouched_since(commit, repository.changed_since(commit, at))
    ]
