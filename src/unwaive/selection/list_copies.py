"""Writes the lists that a plan's stages are to run."""

from pathlib import Path

from unwaive.matrix.narrowed_lists import narrowed_text
from unwaive.matrix.stages import Stage
from unwaive.project.project import Project
from unwaive.selection.plan import Plan
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path

# For a stage that has no list. `pytest @FILE` reads it.
_OWN_LIST = Path("tests.txt")


def write_lists(project: Project, plan: Plan, folder: Path) -> None:
    """Gives each family a folder, with its lists at their paths from the project's root."""
    copies = {}
    for family in plan.costs:
        for path, text in _lists_of(project, plan, project.matrix.families[family][0]).items():
            copies[folder / family / path] = text
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            # An earlier plan's lists would pass for this one's.
            raise UnwaiveError(f"{display_path(folder)} is not empty; give a new folder")
        for path, text in copies.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UnwaiveError(
            f"cannot write lists to {display_path(folder)}: {error.strerror}; give another folder"
        ) from None


def _lists_of(project: Project, plan: Plan, stage: Stage) -> dict[Path, str]:
    narrowed = plan.narrowed.get(stage.family)
    if not stage.source:
        return {_OWN_LIST: "".join(f"{name}\n" for name in plan.tests_of(stage.family) or ["."])}
    lists = {}
    for path in {placement.group.block.path for placement in project.matrix.entries_of(stage)}:
        text = project.tree.read_text(path) or ""
        place = path.relative_to(project.root) if project.root in path.parents else Path(path.name)
        lists[place] = narrowed_text(text, path, narrowed.names) if narrowed else text
    return lists
