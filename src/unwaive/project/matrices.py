"""A project's matrix, from its settings and its preset."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from unwaive.matrix import assembly, reading
from unwaive.matrix.durations import read_durations
from unwaive.matrix.filters import Sources
from unwaive.matrix.platforms import UNNAMED
from unwaive.matrix.stages import Stage, StageTable, from_settings
from unwaive.matrix.table import AssignedBlock, Matrix
from unwaive.matrix.testlists import TestList
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import did_you_mean

if TYPE_CHECKING:
    from unwaive.project.project import Project


def load_matrix(project: "Project") -> Matrix:
    """Reads the stages and test lists. With neither, each platform runs every test."""
    stages, unread_tables, stages_without_tests = _read_stages(project)
    lists = _read_lists(project)
    if project.settings.stage:
        _require_own_lists(project, stages, lists)
    is_declared = bool(stages or lists or unread_tables)
    if not is_declared:
        names = project.platforms.declared or [UNNAMED]
        stages = [Stage(name=name, platform=name, source=None, query={}) for name in names]

    read_text = cache(project.tree.read_text)
    return Matrix(
        stages=stages,
        lists=lists,
        groups=_assign_blocks(project, stages, lists),
        platforms=project.platforms,
        rules=project.tests.rules,
        selection=cache(project.tests.query_for),
        sources=Sources(
            text_of=lambda test: read_text(project.tests.file_of(test)),
            has_mark=cache(project.tests.has_mark),
        ),
        obeys_stage_marks=project.preset.layout.obeys_stage_marks,
        read_durations=partial(read_durations, project.tree, _durations_path(project)),
        is_declared=is_declared,
        unread_tables=unread_tables,
        stages_without_tests=stages_without_tests,
    )


def _read_stages(project: "Project") -> StageTable:
    """The stages in the settings, or else those that the preset finds."""
    if not project.settings.stage:
        return project.preset.ci.stages(project.root, project.tree, project.platforms)
    stages: list[Stage] = []
    for stated in project.settings.stage:
        platform = project.platforms.resolve(stated.platform)
        stages += from_settings(stated, platform.gpu)
    return StageTable(stages, unread=[])


def _read_lists(project: "Project") -> list[TestList]:
    candidates = dict.fromkeys([*_files_in_test_lists(project), *_files_named_elsewhere(project)])
    paths = [path for path in candidates if path not in project.lists.paths]
    if not paths:
        return []
    return reading.read_lists(project.tree, paths, project.state.cache_folder())


def _files_in_test_lists(project: "Project") -> Iterator[Path]:
    """The files that `test_lists` gives. Only the preset's own may be missing."""
    tree = project.tree
    stated = project.settings.test_lists
    for name in stated or project.preset.ci.test_lists:
        path = project.root / name
        if _is_folder(project, path):
            files = tree.files_below(path)
            yield from (file for file in files if file.suffix.lower() in reading.SUFFIXES)
        elif path.name in (tree.names(path.parent) or ()):
            yield path
        elif stated and not project.is_past:
            problem = f"test_lists: there is no {name}; give a file or a folder"
            raise _settings_error(project, problem)


def _files_named_elsewhere(project: "Project") -> Iterator[Path]:
    """The files that a stage's `list` or a key of `[qa]` gives, by name or by pattern."""
    settings = project.settings
    of_stages = [stage.list for stage in settings.stage if stage.list]
    for name in (*of_stages, *settings.qa):
        pattern = project.root / name
        for sibling in project.tree.names(pattern.parent) or ():
            path = pattern.parent / sibling
            if _is_named_by(pattern, path, project.root) and not _is_folder(project, path):
                yield path


def _is_named_by(pattern: Path, path: Path, root: Path) -> bool:
    if path == pattern:
        return True
    if pattern.parent == root:
        # A bare pattern such as `*` is about the lists that are known already,
        # not about the project's top folder.
        return False
    return path.name.lower().endswith(reading.SUFFIXES) and path.match(pattern.name)


def _is_folder(project: "Project", path: Path) -> bool:
    return project.tree.names(path) is not None


def _require_own_lists(project: "Project", stages: list[Stage], lists: list[TestList]) -> None:
    """Refuses a stage whose list does not exist.

    A flawed list may hide the context, and a past commit cannot be mended, so both pass.
    """
    if project.is_past or any(test_list.flaws for test_list in lists):
        return
    paths = {test_list.path for test_list in lists}
    names = {path.stem for path in paths}
    for test_list in lists:
        names.update(block.context for block in test_list.blocks if block.context)
    for stage in stages:
        source = stage.source
        if not source or source in names or project.root / source in paths:
            continue
        advice = did_you_mean(source, names)
        advice = advice or "; give a file from the project's root, or a context"
        raise _settings_error(project, f"stage {stage.family} has no list {source}{advice}")


def _assign_blocks(
    project: "Project", stages: list[Stage], lists: list[TestList]
) -> list[AssignedBlock]:
    root = project.root
    groups = assembly.assign_stages(stages, lists, root)
    qa_name = project.preset.ci.qa_folder
    qa_folder = root / qa_name if qa_name else None
    assembly.assign_qa(groups, project.settings.qa, qa_folder, project.platforms, root)
    if not stages:
        for group in groups:
            if not group.is_qa:
                group.gap = "no stages are known; declare them as [[stage]] in the settings"
    return groups


def _durations_path(project: "Project") -> Path:
    if stated := project.settings.durations:
        return project.root / stated
    return project.test_root / ".test_durations"


def _settings_error(project: "Project", problem: str) -> UnwaiveError:
    where = display_path(project.settings_file or project.root)
    return UnwaiveError(f"{where}: {problem}")
