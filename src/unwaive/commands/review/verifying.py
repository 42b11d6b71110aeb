"""Runs the tests that a change unwaives, until their proofs are whole or they fail."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from unwaive.commands.review.result import RemovalProof
from unwaive.commands.sweep.command import sweep
from unwaive.commands.sweep.request import SweepRequest
from unwaive.evidence.cases import as_line
from unwaive.inventory.load import load_waivers
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.pytest_driver.suite import Limits


def verify_by_sweep(
    project: Project,
    wanted: Sequence[RemovalProof],
    available: Collection[str],
    limits: Limits | None = None,
    pytest_arguments: Sequence[str] = (),
) -> list[str]:
    """Sweeps on those of the platforms that are available. Gives notes; results go to the store."""
    needed = list(dict.fromkeys(proof.platform for proof in wanted))
    platforms = [name for name in needed if name in available]
    notes = [f"there is no runner for {name} here" for name in needed if name not in available]
    if not platforms:
        return notes
    removed = list(dict.fromkeys(as_line(proof.waiver) for proof in wanted))
    request = SweepRequest(
        tests=[waiver.test for waiver in removed],
        platforms=platforms,
        unpinned=removed,
        limits=limits,
        pytest_arguments=pytest_arguments,
    )
    return notes + sweep(project, _list_to_sweep(project, removed), request).notes


def _list_to_sweep(project: Project, removed: list[Waiver]) -> Waivers:
    """The removed lines, and the remaining ones pinned, so that nothing still waived is run."""
    remaining = load_waivers(project, missing_ok=True)
    pinned = [waiver._replace(comment="keep") for waiver in remaining.listed]
    return Waivers([replace(remaining.lists[0], entries=removed + pinned)], project.tests.rules)
