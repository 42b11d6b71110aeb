"""The least CI that proves a change."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from unwaive.inventory.comparison import Comparison
from unwaive.inventory.versions import versions_since
from unwaive.matrix import requests
from unwaive.matrix.stages import Stage
from unwaive.project.project import Project
from unwaive.selection.needs import Need, Needs
from unwaive.selection.set_cover import Costs, cheapest
from unwaive.selection.sources import SourceImpact, UnknownImpact
from unwaive.util.files import display_path


@dataclass
class Plan:
    """The stages to run for a change, why, and how to ask for them."""

    stages: list[Stage]
    needs: dict[str, list[Need]]  # by family
    costs: dict[str, float | None]  # GPU seconds, by family
    command: str | None
    labels: list[str]
    doubts: list[str] = field(default_factory=list)  # any of them means the full run
    out_of_reach: list[str] = field(default_factory=list)  # what no pull-request stage can run
    notes: list[str] = field(default_factory=list)

    @property
    def gpu_seconds(self) -> float | None:
        """The cost of all the stages, if that of each is known."""
        if None in self.costs.values():
            return None
        return sum(cost for cost in self.costs.values() if cost)


def plan(project: Project, base: str, comparison: Comparison | None = None) -> Plan:
    """Plans the CI for all that has changed since the work tree left `base`.

    A caller that has compared the waivers already can pass that on.
    """
    commit = project.repository.merge_base(base)
    before = project.at_commit(commit)
    comparison = comparison or Comparison(*versions_since(project, commit))
    needs = Needs(project, comparison)
    needs.add_waiver_changes()
    waiver_lists = set()
    for version in (comparison.before, comparison.after):
        waiver_lists |= {version.project.list_path, version.list_path}
    sources = SourceImpact(project, before)
    test_lists = {test_list.path for test_list in project.matrix.lists + before.matrix.lists}
    changed = project.repository.changed_since(commit)
    doubts = []
    for path in changed:
        if path in waiver_lists:
            continue
        try:
            if path in test_lists:
                needs.add_list_changes(path, before.matrix)
            elif not _is_ignored(project, path):
                for affected in sources.affected_by(path):
                    needs.add_affected(affected.name, affected.reason)
        except UnknownImpact as doubt:
            doubts.append(f"{display_path(path)}: {doubt}")
    if not changed:
        doubts.append(f"nothing differs from {base}, so the change is not known")
    if needs.has_placed_tests:
        doubts += map(str, project.matrix.unread)
    return _choose_stages(project, needs, doubts)


def _is_ignored(project: Project, path: Path) -> bool:
    """Whether it matches `plan.ignore`. A file outside the project goes by its path in git."""
    start = project.root if path.is_relative_to(project.root) else project.repository.root
    name = path.relative_to(start).as_posix()
    return any(fnmatchcase(name, pattern) for pattern in project.settings.plan.ignore)


def _default_families(stages: list[Stage]) -> set[str]:
    """The families of the full run."""
    return {stage.family for stage in stages if stage.runs_by_default}


def _choose_stages(project: Project, needs: Needs, doubts: list[str]) -> Plan:
    """Meets the needs at the least cost. Any doubt adds the full run."""
    matrix = project.matrix
    bot = project.settings.bot
    full_run = _default_families(matrix.stages) if doubts else set()
    costs = Costs(matrix, needs.matcher)
    chosen = cheapest(needs.all, costs, full_run)
    stages = [stage for stage in matrix.stages if stage.family in chosen]
    families = dict.fromkeys(stage.family for stage in stages)

    command = None
    # The full run may have stages in a table that could not be read.
    if stages or (doubts and matrix.unread):
        flag = "--extra-stage" if doubts else "--stage-list"
        by_request = [stage for stage in stages if stage.family not in full_run]
        command = requests.run_comment(flag, by_request, matrix.stages, bot)
    return Plan(
        stages=stages,
        needs={family: needs.met_by(family) for family in families},
        costs={family: costs.gpu_seconds(family) for family in families},
        command=command,
        labels=requests.labels_for(stages, bot),
        doubts=doubts,
        out_of_reach=needs.describe_out_of_reach(),
        notes=list(dict.fromkeys(needs.notes)),
    )
