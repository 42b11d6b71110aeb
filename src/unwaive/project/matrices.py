"""A project's matrix, from its settings and its preset."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from unwaive.matrix import assembly, reading
from unwaive.matrix.platforms import UNNAMED
from unwaive.matrix.stages import Stage, from_settings
from unwaive.matrix.table import Matrix
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import did_you_mean

if TYPE_CHECKING:
    from unwaive.project.project import Project


def load_matrix(project: "Project") -> Matrix:
    settings, fleet, root, preset = (
        project.settings,
        project.platforms,
        project.root,
        project.preset,
    )
    stated = [
        stage
        for each in settings.stage
        for stage in from_settings(each, fleet.resolve(each.platform).gpu)
    ]
    stages, unread_tables = (stated, []) if stated else preset.ci.stages(root, project.tree, fleet)
    paths = [path for path in dict.fromkeys(_list_files(project)) if path != project.list_path]
    lists = reading.read_lists(project.tree, paths, project.state.cache_folder() if paths else None)
    is_declared = bool(stages or lists or unread_tables)
    if not is_declared:
        stages = [Stage(name, name, None, {}) for name in fleet.declared or [UNNAMED]]
    groups = assembly.stage_groups(stages, lists, root)
    qa_folder = preset.ci.qa_folder and root / preset.ci.qa_folder
    assembly.assign_qa(groups, settings.qa, lambda path: qa_folder in path.parents, fleet, root)
    for group in () if stages else groups:
        group.gap = (
            group.gap
            if group.is_qa
            else "no stages are known; declare them as [[stage]] in the settings"
        )

    sources = {path.stem for path in paths} | {group.block.context or "" for group in groups}
    for stage in (
        stated if not project.is_past and not any(listed.flaws for listed in lists) else ()
    ):
        if stage.source and stage.source not in sources and root / stage.source not in paths:
            advice = (
                did_you_mean(stage.source, sources)
                or "; give a file from the project's root, or a context"
            )
            raise UnwaiveError(
                f"{_settings(project)}: stage {stage.family} has no list {stage.source}{advice}"
            )
    text_of = cache(project.tree.read_text)
    durations = (
        root / settings.durations if settings.durations else project.test_root / ".test_durations"
    )
    return Matrix(
        stages,
        lists,
        groups,
        fleet,
        project.tests.rules,
        cache(project.tests.query_for),
        lambda test: text_of(project.tests.file_of(test)),
        partial(reading.read_durations, project.tree, durations),
        is_declared,
        unread_tables,
    )


def _settings(project: "Project") -> str:
    return display_path(project.settings_file or project.root)


def _list_files(project: "Project") -> Iterator[Path]:
    settings, root, tree = project.settings, project.root, project.tree
    for name in settings.test_lists or project.preset.ci.test_lists:
        if tree.names(root / name) is not None:
            yield from (
                path
                for path in tree.files_below(root / name)
                if path.suffix.lower() in reading.SUFFIXES
            )
        elif tree.read(root / name) is not None:
            yield root / name
        elif settings.test_lists and not project.is_past:
            raise UnwaiveError(
                f"{_settings(project)}: test_lists: there is no {name}; give a file or a folder"
            )
    for name in (*(stage.list for stage in settings.stage if stage.list), *settings.qa):
        path = root / name
        yield from (
            path.parent / each
            for each in tree.names(path.parent) or ()
            if _is_list(path, each, project)
        )


def _is_list(pattern: Path, name: str, project: "Project") -> bool:
    is_named = name == pattern.name or (
        name.lower().endswith(reading.SUFFIXES) and Path(name).match(pattern.name)
    )
    # A bare pattern such as `*` is about the lists that are known already, not about the project's top folder.
    is_loose = pattern.parent == project.root and name != pattern.name
    return is_named and not is_loose and project.tree.names(pattern.parent / name) is None
