"""Drop old results."""

import time
from contextlib import closing

from unwaive import ids
from unwaive.evidence.history import ResultHistory
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError


def prune(project: Project, older_than: float) -> int:
    """Those of waived tests stay: the proof rule must remember how they failed."""
    waivers = project.read_list()
    matcher = project.matcher(waivers)
    wrapped = (waiver.test for waiver in waivers.waivers if "::" not in waiver.test)
    paths = {path for name in wrapped for path in project.preset.selection(name).paths}
    with closing(ResultHistory(project)) as evidence:
        if evidence.troubles:
            raise UnwaiveError(f"{evidence.troubles[0]}\nNothing was pruned.")
        deleted = evidence.store.prune(
            time.time() - older_than,
            lambda test: bool(matcher.covering(test)) or not paths.isdisjoint(ids.enclosing(test)),
        )
        if evidence.shared:
            evidence.shared.replace(evidence.shared_tip)
    return deleted
