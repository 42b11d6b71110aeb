"""The stages that a pull request gets without asking: its full run."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from unwaive.matrix.stages import Stage, When
from unwaive.project.project import Project


def usual_stages(project: Project, changed: Iterable[Path]) -> list[Stage]:
    """Those that run by default, and those that a changed file triggers."""
    matrix = project.matrix
    paths = [path.relative_to(project.repository.root).as_posix() for path in changed]
    triggered = []
    for pattern, names in project.settings.bot.triggers.items():
        if any(fnmatchcase(path, pattern) for path in paths):
            triggered += [stage for name in names for stage in matrix.named(name)]
    multi_gpu_paths = project.preset.ci.multi_gpu_paths(project.root, project.tree) if paths else ()
    if any(part in path for path in paths for part in multi_gpu_paths):
        triggered += [stage for stage in matrix.stages if stage.when is When.PRE_MERGE]
    names_triggered = {stage.name for stage in triggered if stage.when is not When.POST_MERGE}
    return [
        stage for stage in matrix.stages if stage.runs_by_default or stage.name in names_triggered
    ]
