"""The least CI that proves a change."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from unwaive.matrix import requests
from unwaive.matrix.stages import Stage
from unwaive.project.project import Project
from unwaive.selection.needs import Need, Needs
from unwaive.selection.set_cover import Costs, cheapest
from unwaive.selection.sources import SourceImpact, UnknownImpact
from unwaive.util.files import display_path
from unwaive.util.words import join_truncated


@dataclass
class Plan:
    stages: list[Stage]
    # By family.
    needs: dict[str, list[Need]]
    costs: dict[str, float | None]
    command: str | None
    labels: list[str]
    doubts: list[str] = field(default_factory=list)  # any of them means the full run
    out_of_reach: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def gpu_seconds(self) -> float | None:
        return None if None in self.costs.values() else sum(filter(None, self.costs.values()))


def plan(project: Project, base: str) -> Plan:
    commit = project.repository.merge_base(base)
    before = project.at_commit(commit)
    needs, doubts = Needs(project), []
    sources = SourceImpact(project, before)
    lists = {listed.path for listed in (*project.matrix.lists, *before.matrix.lists)}
    changed = project.repository.changed_since(commit)
    for path in changed:
        try:
            if path == project.list_path:
                needs.of_waivers(before.list_file.read(missing_ok=True))
            elif path in lists:
                needs.of_list(path, before.matrix)
            elif not _is_ignored(project, path):
                for name, reason in sources.affected(path):
                    needs.of_source(name, reason)
        except UnknownImpact as doubt:
            doubts.append(f"{display_path(path)}: {doubt}")
    if not changed:
        doubts.append(f"nothing differs from {base}, so the change is not known")
    return assemble(project, needs, doubts)


def _is_ignored(project: Project, path: Path) -> bool:
    name = path.relative_to(
        project.root if path.is_relative_to(project.root) else project.repository.root
    ).as_posix()
    return any(fnmatchcase(name, pattern) for pattern in project.settings.plan.ignore)


def assemble(project: Project, needs: Needs, doubts: list[str]) -> Plan:
    matrix, bot = project.matrix, project.settings.bot
    if needs.has_placed_tests:
        doubts = [*doubts, *map(str, matrix.unread)]
    costs = Costs(matrix, needs.matcher)
    usual = {stage.family for stage in matrix.stages if stage.runs_by_default} if doubts else set()
    chosen = cheapest(needs.all, costs, usual)
    stages = [stage for stage in matrix.stages if stage.family in chosen]
    named = [stage for stage in stages if stage.family not in usual]
    command = requests.run_comment(
        "--extra-stage" if doubts else "--stage-list", named, matrix.stages, bot
    )
    by_family = {
        stage.family: [need for need in needs.all if stage.family in need.families]
        for stage in stages
    }
    out_of_reach = [
        f"no pull-request stage can run {test}{f' on {join_truncated(sorted(platforms))}' if platforms else ''}: {why}"
        for (test, why), platforms in needs.out_of_reach.items()
    ]
    return Plan(
        stages,
        by_family,
        {family: costs.gpu_seconds(family) for family in by_family},
        command if stages or (doubts and matrix.unread) else None,
        requests.labels_for(stages, bot),
        doubts,
        out_of_reach,
        list(dict.fromkeys(needs.notes)),
    )
