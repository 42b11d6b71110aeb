"""Signs that this machine is not the only one, where no platforms are declared."""

import pytest

from unwaive.evidence.platforms import PlatformResolver
from unwaive.inventory.load import load_waivers
from unwaive.matrix.platforms import UNNAMED, Platform
from unwaive.project.project import Project

WORKFLOW = ".github/workflows/ci.yml"
MATRIX = "jobs:\n  test:\n    strategy:\n      matrix:\n        python: "
STEP = "jobs:\n  test: {}\n  test-2:\n    steps:\n      - with:\n          python-version: "
SESSION = "\ndef tests(session): pass\n"


def keep_reason(project, file, text):
    project.write({file: text})
    project.waive("test_a.py")
    loaded = Project.find(project.root)
    waivers = load_waivers(loaded)
    resolver = PlatformResolver(loaded, waivers, Platform(UNNAMED))
    return resolver.required_platforms(waivers.all[0]).keep_reason


@pytest.mark.parametrize(
    ("file", "text", "shown"),
    [
        ("tox.ini", "[tox]\nenvlist = py{310, 311}-django{4,5}, lint", "py310, py311"),
        ("tox.ini", "[tox]\nenv_list =\n  py3{9-11}  # not py38\n", "py39, py310, py311"),
        ("tox.ini", "[tox]\nenvlist = py312-{linux,win}", "linux, windows"),
        ("setup.cfg", "[tox:tox]\nenvlist = py, pypy3", "cpython, pypy"),
        ("pyproject.toml", '[tool.tox]\nenv_list = ["3.12", "3.13"]', "py312, py313"),
        (
            "pyproject.toml",
            '[tool.tox]\nlegacy_tox_ini = """\n[tox]\nenvlist = py39,pypy310"""',
            "py39, pypy310",
        ),
        (
            "tox.toml",
            'env_list = [{product = [{prefix = "py3", start = 12, stop = 13}, ["a"]]}]',
            "py312, py313",
        ),
        ("noxfile.py", '@nox.session(python=["3.11", "3.12"])' + SESSION, "py311, py312"),
        (
            "noxfile.py",
            'ALL = ["3.12"]\n@nox.session(python=[*ALL, "pypy3.10"])' + SESSION,
            "py312, pypy310",
        ),
        (WORKFLOW, MATRIX + '["3.12", "pypy-3.10"]', "py312, pypy310"),
        (WORKFLOW, STEP + "pypy3.10", "cpython, pypy310"),
    ],
)
def test_several_pythons_or_systems(project, file, text, shown):
    assert f"other platforms ({shown})" in keep_reason(project, file, text)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("tox.ini", "[tox]\nenvlist = py312-django{3.2,4.2}, py, docs"),
        ("tox.ini", "envlist = py{310"),
        ("tox.toml", "env_list = ["),
        ("noxfile.py", 'ALL = ["3.11", "3.12"]\n@nox.session(python=ALL[-1])' + SESSION),
        ("noxfile.py", "ALL = ALL\n@nox.session(python=ALL)" + SESSION),
        ("noxfile.py", "def ("),
        (WORKFLOW, MATRIX + '["pypy3.10"]'),
        (WORKFLOW, STEP + '"3.12"'),
    ],
)
def test_one_machine_or_an_unreadable_file(project, file, text):
    assert not keep_reason(project, file, text)
