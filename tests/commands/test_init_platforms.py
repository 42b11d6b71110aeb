"""The platforms that `init` reads from a project's workflows and its noxfile."""

import tomllib

import pytest
import yaml

BOTH = ["ubuntu-latest", "windows-latest"]
CALL = "./.github/workflows/shared.yml"


def job(run="pytest", on="ubuntu-latest", matrix=None, python=None):
    steps = [{"uses": "actions/setup-python@v5", "with": {"python-version": python or "3.x"}}]
    return {"runs-on": on, "strategy": {"matrix": matrix or {}}, "steps": [*steps, {"run": run}]}


def init(project, **jobs):
    project.write({".github/workflows/ci.yml": yaml.safe_dump({"on": "push", "jobs": jobs})})
    return project.run("init").expect(0).out


def platforms(project):
    return sorted(tomllib.loads(project.read("unwaive.toml")).get("platforms", []))


@pytest.mark.parametrize(
    ("runner", "rows", "expected"),
    [
        ("${{ matrix.os || 'ubuntu-latest' }}", [{"a": 1}, {"os": BOTH[1]}], ["linux", "windows"]),
        ("${{ matrix.on }}-latest", [{"on": "Ubuntu"}, {"on": "macOS"}], ["linux", "macos"]),
        (
            "${{ matrix.win && 'windows-latest' || 'ubuntu-latest' }}",
            [{"win": True}, {"win": False}],
            ["linux", "windows"],
        ),
        (
            "${{ matrix.a == 'm' && 'macos-15' || 'ubuntu-latest' }}",
            [{"a": "m"}, {"a": "l"}],
            ["linux", "macos"],
        ),
        (
            "${{ matrix.runner }}",
            [{"runner": BOTH[0]}, {"runner": ["self-hosted", "Windows", "X64"]}],
            ["linux", "windows"],
        ),
        (["self-hosted", "${{ matrix.gpu }}"], [{"gpu": "A10"}, {"gpu": "L4"}], ["A10", "L4"]),
        ("windows-latest", [{}], ["windows"]),
        ("macos-15", [{"python": "3.11"}, {"python": "3.12"}], ["macos-py311", "macos-py312"]),
        ("ubuntu-latest", [{}], []),
    ],
)
def test_each_row_has_its_runner(project, runner, rows, expected):
    out = init(project, test=job(on=runner, matrix={"include": rows}))
    assert platforms(project) == expected
    assert "could not be read" not in out


@pytest.mark.parametrize(
    ("runner", "name"),
    [
        (["self-hosted", "windows"], "windows"),
        (["self-hosted", "linux", "gpu"], "linux-gpu"),
        ({"group": "big", "labels": "linux-gpu"}, "linux-gpu"),
        ("tpu", "tpu"),
    ],
)
def test_labels_tell_machines_apart(project, runner, name):
    init(project, test=job(), other=job(on=runner))
    assert platforms(project) == ["linux", name]


def test_a_reusable_workflow_runs_where_its_callers_say(project):
    inputs = {"where": {"default": "macos-15"}}
    shared = {
        "on": {"workflow_call": {"inputs": inputs}},
        "jobs": {"a": job(on="${{ inputs.where }}"), "again": {"uses": CALL}},
    }
    project.write({CALL: yaml.safe_dump(shared)})
    rows = {"strategy": {"matrix": {"os": BOTH}}, "with": {"where": "${{ matrix.os }}"}}
    out = init(project, ci={"uses": CALL, **rows}, plain={"uses": CALL})
    assert platforms(project) == ["linux", "macos", "windows"]
    assert "could not be read" not in out


@pytest.mark.parametrize(
    "script",
    [
        "python -m unittest",
        "python runtests.py",
        "./run_tests.sh",
        "make -j2 check",
        "mypy src && uv run pytest",
        "npm run test:python",
        "tox -e lint,py",
        "pip install pytest\n./ci.sh",
    ],
)
def test_a_job_that_may_run_tests_counts_whatever_its_name(project, script):
    init(project, test=job(), build=job(script, on="windows-latest"))
    assert platforms(project) == ["linux", "windows"]


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("types", "pip install pytest\nuv run mypy src tests"),
        ("test-js", "npm ci && npm test"),
        ("rust", "./prepare.sh\ncargo test"),
        ("style", "tox -e lint"),
        ("build", "test -f a.whl && ./upload latest"),
    ],
)
def test_a_job_that_runs_no_python_tests_is_no_platform(project, name, script):
    init(project, test=job(), **{name: job(script, on="macos-15", python="3.13")})
    assert platforms(project) == []


@pytest.mark.parametrize(
    ("name", "script", "is_main"),
    [
        ("a", "pytest", True),
        ("tests", "tox", True),
        ("wheels", "pytest", False),
        ("a", "tox", False),
    ],
)
def test_a_main_job_that_names_no_python_has_one_all_the_same(project, name, script, is_main):
    init(project, old=job(python="3.9"), **{name: job(script)})
    assert platforms(project) == (["cpython", "py39"] if is_main else [])


@pytest.mark.parametrize(
    "unread",
    [
        job(on="${{ vars.RUNNER }}"),
        job(on="self-hosted"),
        job(on="${{ matrix.os || 'ubuntu-latest' }}", matrix="${{ fromJSON(needs.a.outputs.b) }}"),
        {"uses": "other/shared/.github/workflows/tests.yml@v1"},
    ],
)
def test_a_machine_that_cannot_be_read_is_pointed_out(project, unread):
    assert "the job odd of ci.yml could not be read" in init(project, test=job(), odd=unread)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", ["py311", "py313"]),
        (", max_version='3.12'", ["py311", "py312"]),
        (", max_version=X", []),
    ],
)
def test_nox_takes_its_pythons_from_pyproject(project, arguments, expected):
    classifiers = [f"Programming Language :: Python :: {each}" for each in ("3", "3.11", "3.13")]
    pythons = f"nox.project.python_versions(TOML{arguments})"
    project.write(
        {
            "pyproject.toml": f"[project]\nrequires-python = '>=3.11'\nclassifiers = {classifiers}",
            "noxfile.py": f"@nox.session(python={pythons})\ndef tests(session): ...",
        }
    )
    out = init(project)
    assert platforms(project) == expected
    assert ("could not be read" in out) == (not expected)


@pytest.mark.parametrize(
    ("versions", "expected"),
    [(["3.9"], ["cpython", "py39"]), (["3.11", "3.12"], ["py311", "py312"])],
)
def test_a_matrix_of_pythons_stands_for_the_runners_own(project, versions, expected):
    init(project, test=job(), versions=job(matrix={"python": versions}))
    assert platforms(project) == expected


def test_lists_for_devices_that_ci_does_not_name_are_the_only_platforms(project):
    project.write(
        {f"skiplist/{gpu}/core.txt": "tests/test_a.py::test_a\n" for gpu in ("xe2", "mtl")}
    )
    init(project, test=job(matrix={"python": ["3.11", "3.12"]}))
    assert platforms(project) == ["mtl", "xe2"]
