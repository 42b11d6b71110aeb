"""A program that was written against a release keeps working."""

import json
from pathlib import Path

import pytest

from released import tour

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/contract.json"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def lost(release, part, present):
    """What the release promised in this part and is no longer there, by name."""
    promised = json.loads((release / "contract.json").read_text())[part]
    gone = {
        name: set(items) - tour.with_parents(set(present.get(name, ())))
        for name, items in promised.items()
    }
    return {name: items for name, items in gone.items() if items}


def test_commands_flags_and_functions_stay(project, release):
    assert lost(release, "surface", tour.surface(project)) == {}


@pytest.mark.parametrize("leg", tour.LEGS, ids=lambda leg: leg.__name__)
def test_json_keys_and_exit_statuses_stay(github, release, leg):
    visit = tour.Tour(github)
    leg(visit)
    assert lost(release, leg.__name__, visit.seen) == {}


def test_settings_stay(project, release):
    settings = (release / "every_setting.toml").read_bytes()
    project.write({"unwaive.toml": settings, "waives.txt": "", "unit.txt": "test_x.py::test_a\n"})
    stages = project.json("stages")["stages"]
    assert [stage["name"] for stage in stages] == ["A-unit-1", "A-unit-2"]
