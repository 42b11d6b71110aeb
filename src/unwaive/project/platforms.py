"""A project's platforms, from its settings and its preset."""

from dataclasses import replace

from unwaive.matrix.platforms import Platforms
from unwaive.presets.general import Ci
from unwaive.settings.schema import PlatformSettings, Settings


def platforms_of(settings: Settings, ci: Ci) -> Platforms:
    known = dict(ci.platforms)
    for name, stated in settings.platform.items():
        usual = known.get(name, PlatformSettings())
        known[name] = replace(stated, sm=stated.sm or usual.sm, os=stated.os or usual.os)
    declared = settings.platforms
    # Under a preset the settings name a few platforms only to add to what it knows of them.
    if not declared and not ci.platforms:
        declared = settings.mentioned_platforms
    by_stage = {
        name: stage.platform for stage in settings.stage for name in (stage.name, *stage.names)
    }
    return Platforms(declared, known, by_stage)
