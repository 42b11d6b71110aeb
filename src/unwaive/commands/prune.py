"""Drop old results."""

import time
from contextlib import closing

from unwaive import ids
from unwaive.evidence.history import ResultHistory
from unwaive.inventory.load import load_waivers
from unwaive.inventory.marks import files_reached_from
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError


def prune(project: Project, older_than: float) -> int:
    """Those of waived tests stay: the proof rule must remember how they failed."""
    waivers = load_waivers(project)
    matcher = waivers.matcher
    # A mark's tests may have any id within its enclosing name, or within a file that inherits it.
    groups = {mark.enclosing_id for mark in waivers.marks}
    for path in {waivers.path_of(mark) for mark in waivers.marks}:
        heirs = set(files_reached_from(project, path)) - {path}
        groups.update(filter(None, map(project.tests.id_of, heirs)))
    for waiver in waivers.list_file.waivers:
        if "::" not in waiver.test:  # It may be a pytest command line.
            groups.update(project.tests.query_for(waiver.test).paths)
    with closing(ResultHistory(project)) as evidence:
        if evidence.troubles:
            raise UnwaiveError(f"{evidence.troubles[0]}\nNothing was pruned.")
        deleted = evidence.store.prune(
            time.time() - older_than,
            lambda test: bool(matcher.covering(test)) or not groups.isdisjoint(ids.enclosing(test)),
        )
        if evidence.shared:
            evidence.shared.replace(evidence.shared_tip)
    return deleted
