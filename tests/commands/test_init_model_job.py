"""Which job the generated workflows are modelled on, and what does not carry over as it is."""

import pytest
import yaml

TEST = "def test_a(): pass"


def job(*steps, **fields):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {"runs-on": "ubuntu-latest", "steps": steps, **fields}


def init(repo, files=(), **jobs):
    repo.write(dict.fromkeys(files or ["tests/test_a.py"], TEST))
    repo.commit("start", {".github/workflows/ci.yml": yaml.safe_dump({"on": "push", "jobs": jobs})})
    return repo.run("init", "--workflows").expect(0).out


def ours(repo, name="sweep", key=None):
    return yaml.safe_load(repo.read(f".github/workflows/unwaive-{name}.yml"))["jobs"][key or name]


def rows_of(job):
    return job["strategy"]["matrix"]["include"]


def sweep_step(repo):
    [step] = [step for step in ours(repo)["steps"] if step.get("name") == "Sweep"]
    return step


def sweep_line(repo):
    return sweep_step(repo)["run"].splitlines()[-1]


def in_folder(folder, script="pytest", **fields):
    return {"run": script, "working-directory": folder, **fields}


@pytest.fixture
def monorepo(repo, monkeypatch):
    for folder in ("api", "worker"):
        repo.write({f"{folder}/pytest.ini": "[pytest]", f"{folder}/test_a.py": TEST})
    monkeypatch.chdir(repo.root / "worker")
    return repo


@pytest.mark.parametrize(
    "step", [in_folder("{}"), {"run": "cd {} && pytest"}, {"run": "pytest {}"}]
)
def test_the_model_tests_this_project_and_not_its_neighbour(monorepo, step):
    jobs = {name: job({k: v.format(name) for k, v in step.items()}) for name in ("api", "worker")}
    out = init(monorepo, **jobs)
    assert "the job worker" in out
    assert "the job api" not in out


def test_a_neighbours_rows_and_platforms_are_left_out(monorepo):
    matrix = {"matrix": {"part": ["api", "worker"]}}
    test = job(in_folder("${{ matrix.part }}"), strategy=matrix)
    init(monorepo, test=test, api=job(in_folder("api"), **{"runs-on": "windows-latest"}))
    assert rows_of(ours(monorepo)) == [{"unwaive-platform": "local", "part": "worker"}]
    assert "windows" not in monorepo.read("worker/unwaive.toml")


def test_the_model_is_the_job_that_runs_most_tests(repo):
    files = ["docs/conf.py", "tests/smoke/test_a.py", "tests/test_b.py"]
    jobs = {"a": job("pytest docs"), "b": job("pytest tests/smoke"), "c": job("pytest tests")}
    out = init(repo, files, **jobs)
    assert "set up as in the job c" in out
    assert "not copied: the job b of ci.yml;" in out


@pytest.mark.parametrize(
    "jobs",
    [
        {"a": job("pytest -k 'not net' -m 'not slow'", "pytest -m slow -k 'not net'")},
        {"a": job("pytest -k 'not net' -m 'not slow'\npytest -k 'not net'")},
        {"a": job("pytest -k 'not net' --ignore=tests/b"), "b": job("pytest -k 'not net'")},
    ],
)
def test_a_sweep_has_only_the_filters_that_all_calls_share(repo, jobs):
    assert "not copied" in init(repo, **jobs)
    assert sweep_line(repo).endswith(" -- -k 'not net'")


def test_the_bots_one_row_has_every_key_of_the_matrix(repo):
    runner = {"runs-on": "${{ matrix.os || 'ubuntu-latest' }}"}
    rows = [{"a": "b"}, {"os": "windows-latest"}]
    init(repo, test=job("pytest", strategy={"matrix": {"include": rows}}, **runner))
    assert rows_of(ours(repo, "bot")) == [{"unwaive-platform": "linux", "a": "b", "os": ""}]


def test_a_job_that_names_no_python_has_its_own_platform(repo):
    init(repo, main=job("pytest"), old=job("pytest", strategy={"matrix": {"python": ["3.9"]}}))
    rows = [*rows_of(ours(repo)), *rows_of(ours(repo, key="sweep-2"))]
    assert rows == [{"unwaive-platform": "cpython"}, {"unwaive-platform": "py39", "python": "3.9"}]


@pytest.mark.parametrize(
    "step",
    [
        in_folder("tests", env={"PYTHONPATH": "../src:/opt"}),
        in_folder("${{ github.workspace }}/tests", "PYTHONPATH=../src:/opt pytest"),
        {"run": "pushd tests\npytest", "env": {"PYTHONPATH": "../src:/opt"}},
    ],
)
def test_pythonpath_follows_the_sweep_to_its_folder(repo, step):
    assert "FILL IN" not in init(repo, test=job(step))
    assert sweep_line(repo).startswith("PYTHONPATH=src:/opt unwaive sweep")
    assert "PYTHONPATH=src" not in str(ours(repo, "tests"))


def test_the_program_is_found_from_the_projects_folder(monorepo):
    assert "FILL IN" not in init(monorepo, test=job(".venv/bin/pytest worker"))
    assert sweep_step(monorepo)["env"]["UNWAIVE_PYTEST"] == "../.venv/bin/pytest"
    assert " ../.venv" not in str(ours(monorepo, "tests"))


@pytest.mark.parametrize(
    "step",
    [
        {"run": "pytest", "env": {"DATA": "./data"}},
        {"run": "export PATH=.venv/bin:$PATH\npytest"},
        {"run": "DATA=$PWD/data pytest"},
        {"run": "pytest --data=../data"},
    ],
)
@pytest.mark.parametrize(("folder", "is_gap"), [(".", False), ("tests", True)])
def test_any_other_relative_path_is_a_gap_if_the_folder_changes(repo, step, folder, is_gap):
    out = init(repo, test=job({**step, "working-directory": folder}))
    assert ("FILL IN" in out) == is_gap


@pytest.mark.parametrize(
    ("script", "is_gap"),
    [
        ('$env:A = "b"\npytest', True),
        (".\\venv\\Scripts\\Activate.ps1\npytest", True),
        ("Set-Location tests\npytest", True),
        ("pytest `\n  -x", True),
        ("pip install -e .[test] ${{ env.A }}\npytest -m 'not (a or b)'", False),
    ],
)
def test_a_windows_step_without_a_shell_must_suit_bash_too(repo, script, is_gap):
    out = init(repo, test=job(script, **{"runs-on": "windows-latest"}))
    assert ("not written for bash" in out) == is_gap


@pytest.mark.parametrize(
    ("script", "is_gap"),
    [
        ("python -I -m pytest", True),
        ("python -Em pytest", True),
        ("python -W error -X dev -m pytest", False),
        ("if true; then\npytest\nfi", True),
        ("check() {\npytest\n}\ncheck", True),
        ("if true; then\nls\nfi\npytest", False),
        ("for a in b; do if true; then ls; fi; done\npytest", False),
    ],
)
def test_a_call_that_cannot_be_taken_out_of_its_script_is_a_gap(repo, script, is_gap):
    assert ("FILL IN" in init(repo, test=job(script))) == is_gap
