import tomllib

import pytest


def init(project):
    project.run("init").expect(0)
    return tomllib.loads(project.read("unwaive.toml"))


def test_init_finds_the_list_its_dialect_and_its_root(project):
    project.write(
        {
            "ci/xfails.txt": "# why\nunit/test_a.py::t\n",
            "py/unit/test_a.py": "",
            "skip-notes.txt": "Prose.\n",
        }
    )
    assert init(project) == {
        "waivers": "ci/xfails.txt",
        "format": "plain",
        "plain_marker": "xfail",
        "test_root": "py",
    }


def test_init_starts_a_list_and_never_overwrites_settings(project):
    assert init(project) == {"waivers": "waives.txt", "format": "waives", "marks": True}
    assert project.json("list")["waivers"] == []
    project.write({"unwaive.toml": 'format = "plain"'})
    assert init(project) == {"format": "plain"}


@pytest.mark.parametrize(
    ("matrix", "platforms"),
    [
        ("{os: [ubuntu-latest, windows-2022], python: [3.12]}", ["linux", "windows"]),
        ("{python-version: [3.10, '3.13']}", ["py310", "py313"]),
        ("{gpu: [H100, B200], shard: [1, 2]}", ["H100", "B200"]),
        ("{include: [{os: macos-14}, {os: ubuntu-24.04}]}", ["macos", "linux"]),
        (
            "{os: [ubuntu-latest, macos-14], python: [3.11, 3.12], "
            "exclude: [{os: macos-14, python: 3.11}]}",
            ["linux-py311", "linux-py312", "macos-py312"],
        ),
        (
            "{cfg: [{os: ubuntu-latest}, {os: macos-14, x: 1}, {os: windows-2022}], "
            "exclude: [{cfg: {os: macos-14}}]}",
            ["linux", "windows"],
        ),
        ("${{ fromJson(inputs.matrix) }}", None),
    ],
)
def test_init_reads_platforms_from_the_test_jobs(project, matrix, platforms):
    workflow = f"""
        jobs:
          wheels: {{strategy: {{matrix: {{arch: [x86, arm]}}}}, steps: [{{run: make wheel}}]}}
          unit:
            strategy:
              matrix: {matrix}
            steps: [{{run: pytest}}]
    """
    project.write({".github/workflows/ci.yml": workflow, ".github/workflows/bad.yml": "{"})
    assert init(project).get("platforms") == platforms


def test_workflows_come_with_probation(repo):
    repo.commit("start", {"test_a.py": "def test_a(): pass"})
    repo.run("init", "--workflows").expect(0)
    assert "[sweep]\nprobation = true" in repo.read("unwaive.toml")
