"""What the generated workflows take over from a project's own test job."""

import tomllib

import pytest
import yaml


def written(repo, job, *, name="sweep", files=None, top=None):
    workflow = {"name": "CI", **(top or {}), "jobs": {"test": {"runs-on": "ubuntu-latest", **job}}}
    repo.write({"tests/test_a.py": "def test_a(): pass", **(files or {})})
    repo.commit("start", {".github/workflows/ci.yml": yaml.safe_dump(workflow)})
    repo.run("init", "--workflows").expect(0)
    return yaml.safe_load(repo.read(f".github/workflows/unwaive-{name}.yml"))


def step_named(job, name):
    [step] = [step for step in job["steps"] if step.get("name") == name]
    return step


@pytest.mark.parametrize(
    ("script", "command", "options", "before"),
    [
        ("pytest", "pytest", "", []),
        (
            "pip list | grep pytest\npytest --co\npytest",
            "pytest",
            "",
            ["pip list | grep pytest", "pytest --co"],
        ),
        ("cat <<END\npytest\nEND\npytest", "pytest", "", ["cat <<END", "pytest", "END"]),
        ("uv run --with pytest pytest -v tests/", "uv run --with pytest pytest", "-v", []),
        ("pip install pytest && python -m pytest", "python -m pytest", "", ["pip install pytest"]),
        ("coverage run -p -m pytest --slow tests\ncoverage xml", "python -m pytest", "--slow", []),
        ("pytest --cov tests --cov-report=xml -m 'not x' 2>&1 | tee", "pytest", "-m 'not x'", []),
        (
            "pytest --device cuda \\\n  --splits 4 --group ${{ matrix.g }}",
            "pytest",
            "--device cuda",
            [],
        ),
        ("cd tests\npytest -c test_a.py .", "pytest", "-c tests/test_a.py", ["cd tests"]),
    ],
)
def test_the_sweep_starts_pytest_as_the_job_does(repo, script, command, options, before):
    job = written(repo, {"steps": [{"run": script}]})["jobs"]["sweep"]
    step = step_named(job, "Sweep")
    *commands, _cd, sweep = step["run"].splitlines()
    assert step["env"]["UNWAIVE_PYTEST"] == command
    assert sweep.partition(" -- ")[2] == options
    assert commands == before
    assert "FILL IN" not in str(job)


@pytest.mark.parametrize(
    "steps",
    [
        [{"run": "tox -e py"}],
        [{"run": "docker compose run --rm web pytest"}],
        [{"run": "$PYTHON -m pytest"}],
        [{"run": "pytest tests\\unit"}],
        [{"run": "xvfb-run -a pytest", "if": "runner.os == 'Linux'"}, {"run": "pytest"}],
        [{"run": "just cov", "name": "Run tests"}],
        [{"run": "for each in a b; do\n  pytest $each\ndone"}],
        [{"uses": "actions/download-artifact@v8"}, {"run": "pytest"}],
        [{"run": "pip install ${{ inputs.wheel }}"}, {"run": "pytest"}],
    ],
)
def test_what_cannot_be_derived_is_one_step_that_fails(repo, steps):
    own = [{"run": "make tools"}, *steps, {"run": "./publish"}]
    job = written(repo, {"steps": own})["jobs"]["sweep"]
    assert "exit 1" in step_named(job, "FILL IN")["run"]
    copied = [step for step in job["steps"] if step in own]
    assert copied == own[:1]


def test_the_machine_and_the_values_of_the_matrix_keep_their_meaning(repo):
    matrix = {"os": ["ubuntu-latest", "windows-2022"], "python": ["3.10", "3.12"], "new": [False]}
    own = {
        "runs-on": "${{ matrix.os }}",
        "strategy": {"matrix": matrix},
        "container": "python:3",
        "steps": [{"uses": "actions/checkout@v4", "with": {"lfs": True}}, {"run": "pytest"}],
    }
    job = written(repo, own, top={"env": {"TZ": "UTC"}})["jobs"]["sweep"]
    rows = job["strategy"]["matrix"]["include"]
    assert len(rows) == 4
    platform = {"unwaive-platform": "windows-py310"}
    assert {**platform, "os": "windows-2022", "python": "3.10", "new": False} in rows
    assert job["env"]["TZ"] == "UTC"
    assert job["steps"][0]["with"] == {"fetch-depth": 0, "persist-credentials": False, "lfs": True}
    assert "safe.directory" in job["steps"][1]["run"]


def test_only_a_platform_that_github_lacks_is_self_hosted(repo):
    settings = {"unwaive.toml": 'platforms = ["linux", "macos-py312", "H100"]\r\n'}
    jobs = written(repo, {"steps": [{"run": "pytest"}]}, files=settings)["jobs"]
    assert jobs["judge"]["needs"] == ["sweep", "sweep-2"]
    rows = jobs["sweep-2"]["strategy"]["matrix"]["include"]
    assert [(row["runner"], row["python"]) for row in rows] == [
        ("macos-latest", "3.12"),
        (["self-hosted", "H100"], ""),
    ]
    assert tomllib.loads(repo.read("unwaive.toml"))["results"] == {"ref": "refs/unwaive/results"}


def test_a_job_that_uploads_its_reports_is_not_run_twice(repo):
    upload = {"uses": "actions/upload-artifact@v7", "with": {"name": "unwaive-linux"}}
    results = written(repo, {"steps": [{"run": "pytest"}, upload]}, name="results")
    assert results[True]["workflow_run"]["workflows"] == ["Waiver review", "CI"]  # YAML 1.1's `on`
    assert not (repo.root / ".github/workflows/unwaive-tests.yml").exists()


def test_skipped_tests_are_swept_once_git_approves_them(repo):
    source = "import pytest\n@pytest.mark.skip(reason='broken')\ndef test_b(): assert id\n"
    written(repo, {"steps": [{"run": "pytest"}]}, files={"tests/test_b.py": source})
    night = ("sweep", "--once", "--export", "../outcomes.json")
    assert "unwaive-approved.txt" in repo.run(*night).expect(2).err
    approvals = repo.read("unwaive-approved.txt").replace("# tests/", "tests/")
    repo.write({"unwaive-approved.txt": approvals})
    repo.run(*night).expect(0)
    assert "test_b" in repo.read("../outcomes.json")


@pytest.mark.parametrize(
    "other",
    [
        {"on": {"push": {"tags": ["v*"]}}, "steps": [{"run": "pytest"}]},
        {"on": "push", "steps": [{"run": "twine upload dist/*"}, {"run": "pytest"}]},
        {"on": "push", "steps": [{"run": "test -f dist/a.whl"}]},
        {
            "on": "push",
            "steps": [
                {"uses": "actions/checkout@v4", "with": {"repository": "o/user"}},
                {"run": "pytest"},
            ],
        },
    ],
)
def test_the_everyday_test_job_is_the_model_though_it_must_be_filled_in(repo, other):
    job = {"runs-on": "ubuntu-latest", "steps": other["steps"]}
    files = {".github/workflows/a.yml": yaml.safe_dump({"on": other["on"], "jobs": {"test": job}})}
    steps = [{"run": "make tools"}, {"run": "tox"}]
    assert steps[0] in written(repo, {"steps": steps}, files=files)["jobs"]["sweep"]["steps"]


def test_steps_before_the_checkout_stay_there_and_packages_stay_readable(repo):
    steps = [{"run": "apt-get install git"}, {"uses": "actions/checkout@v4"}, {"run": "pytest"}]
    own = {"container": "ghcr.io/o/ci", "permissions": {"packages": "write"}, "steps": steps}
    job = written(repo, own)["jobs"]["sweep"]
    assert job["steps"][0] == steps[0]
    assert job["steps"].count(steps[0]) == 1
    assert job["permissions"]["packages"] == "read"
