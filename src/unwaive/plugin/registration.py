"""Decides which parts of the plugin a pytest run gets.

Those that few runs need are imported only then, because every run pays for this module's imports.
"""

from functools import partial

import pytest

from unwaive.matrix import machine
from unwaive.plugin.nodes import PathOf, path_in
from unwaive.plugin.waiving import Waiving
from unwaive.project.project import Project
from unwaive.settings.reading import find_settings
from unwaive.settings.schema import Settings
from unwaive.util.errors import UnwaiveError


def register(config: pytest.Config, asked_by_flag: bool) -> None:
    """Registers what the flags and the settings ask for."""
    options = config.option
    start = config.invocation_params.dir
    located = find_settings(start) or find_settings(config.rootpath)
    if not (located or asked_by_flag):
        return
    settings_file, settings = located or (None, Settings())
    root = settings_file.parent if settings_file else config.rootpath
    list_path = start / options.unwaive_waivers if options.unwaive_waivers else None
    test_root = start / options.unwaive_test_root if options.unwaive_test_root else None
    project = Project.at(root, settings, settings_file, list_path, test_root)
    path_of = partial(path_in, project)

    if options.unwaive_record:
        _register_recording(config, project, path_of)
    platform = options.unwaive_platform
    if options.unwaive_stage:
        platform = _register_stage(config, project, path_of)
    if _should_apply_list(config, has_settings=bool(located)):
        config.pluginmanager.register(Waiving(project, platform, options.unwaive_only, path_of))
    register_notes(config, project, platform)


def register_notes(config: pytest.Config, project: Project | None, platform: str | None) -> None:
    """Has the JUnit report annotated, if one is being written."""
    if getattr(config.option, "xmlpath", None):
        from unwaive.plugin.noting import register_noting

        register_noting(config, project.platforms if project else None, platform)


def _should_apply_list(config: pytest.Config, *, has_settings: bool) -> bool:
    options = config.option
    if options.unwaive_ignore:
        return False
    if options.unwaive_waivers:
        return True
    if has_settings:
        # The list that TensorRT-LLM's flag names takes the place of the one in the settings.
        return not (config.pluginmanager.has_plugin("unwaive.compat") and options.waives_file)
    return bool(options.unwaive_only)


def _register_recording(config: pytest.Config, project: Project, path_of: PathOf) -> None:
    from unwaive.plugin.recording import Recording

    platform = machine.identify(project.platforms, config.option.unwaive_platform)
    config.pluginmanager.register(Recording(project, platform.name, path_of))


def _register_stage(config: pytest.Config, project: Project, path_of: PathOf) -> str:
    """Narrows the run to the tests of the stage that was asked for. Gives its full name."""
    from unwaive.plugin.listing import Listing

    name = config.option.unwaive_stage
    stages = project.matrix.named(name)
    if len({stage.family for stage in stages}) > 1:
        raise UnwaiveError(f"{name} names stages with different tests; give one")
    stage = stages[0]
    if why := project.matrix.why_incomplete(stage):
        raise UnwaiveError(why)
    entries = [placement.entry for placement in project.matrix.entries_of(stage)]
    listing = Listing(entries, project.preset.layout, path_of, f"the stage {name}")
    config.pluginmanager.register(listing)
    return stage.name
