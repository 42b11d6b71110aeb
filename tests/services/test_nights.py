"""The workflows that `init` writes, unedited, over the whole life of a waiver."""

import base64
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml

from support.actions import Runner
from support.servers import SERVICES, installed
from support.workspace import BUG, QUICK, wait_until

ROOT = Path(__file__).parents[2]
OWN_PYTHON = "{}.{}".format(*sys.version_info)
OWN_WORKFLOW = """
name: CI
on: push
permissions: {}
jobs:
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix: {os: SYSTEMS, python: ["OWN_PYTHON", "3.13"]}
    defaults: {run: {working-directory: python}}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1
        with: {lfs: true, submodules: true, persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97
        with: {python-version: "${{ matrix.python }}"}
      - run: python -m pytest --version
      - run: python -m pytest -W error::UserWarning tests
        env: {KETTLE: hot}
""".replace("OWN_PYTHON", OWN_PYTHON)
SOURCE = """
import os, pathlib
from kettle import boil

TOP = pathlib.Path(__file__).parents[2]

def test_boil():
    assert os.environ["KETTLE"] == "hot"
    assert (TOP / "weights.bin").read_text() == "heavy"
    assert (TOP / "vendor/note.txt").read_text() == "vendored"
    assert boil() == 100

def test_other(): assert boil
"""


def project_files(systems):
    return {
        ".github/workflows/ci.yml": OWN_WORKFLOW.replace("SYSTEMS", systems),
        ".gitignore": "__pycache__\n",
        "python/pytest.ini": "[pytest]\npythonpath = .\n",
        "python/kettle.py": "def boil():\n    return 100\n",
        "python/tests/test_kettle.py": SOURCE,
        "python/waives.txt": f"tests/test_kettle.py::test_boil SKIP ({BUG})\n",
    }


class Hosted:
    """A project on Gitea, and the events that happen to it."""

    def __init__(self, runner):
        self.runner = runner
        self.gitea = runner.gitea

    def call(self, method, path, **body):
        return self.gitea.call("bot", method, f"repos/{self.runner.repository}/{path}", **body)

    def night(self):
        self.runner.play("unwaive-sweep.yml", "workflow_dispatch").expect_green()
        return next(iter(self.call("GET", "pulls?state=open")), None)

    def ordinary_ci(self, source=None):
        tests = self.runner.play("unwaive-tests.yml", "push").expect_green()
        finished = {
            "id": tests.number,
            "name": "Tests for unwaive",
            "event": "push",
            "conclusion": "success",
            "head_sha": self.call("GET", "branches/main")["commit"]["id"],
            "head_repository": {"full_name": source or self.runner.repository},
        }
        payload = {"workflow_run": finished}
        return self.runner.play("unwaive-results.yml", "workflow_run", payload).expect_green()

    def review(self, pull, event="pull_request"):
        payload = {"action": "opened", "pull_request": pull}
        branch = pull["head" if event == "pull_request" else "base"]["ref"]
        self.runner.play("unwaive-review.yml", event, payload, branch).expect_green()
        return self.statuses(pull)["unwaive/review"]

    def comment(self, pull, text, association):
        comment = self.gitea.call(
            "writer",
            "POST",
            f"repos/{self.runner.repository}/issues/{pull['number']}/comments",
            body=f"{text} --commit {pull['head']['sha']}",
        )
        payload = {
            "action": "created",
            "comment": comment | {"author_association": association},
            "issue": {"number": pull["number"], "pull_request": {"url": "."}},
        }
        return self.runner.play("unwaive-bot.yml", "issue_comment", payload)

    def statuses(self, pull):
        combined = self.call("GET", f"commits/{pull['head']['sha']}/status")
        return {each["context"]: each["description"] for each in combined["statuses"] or ()}

    def merge(self, pull):
        address = f"{self.gitea.url}/api/v1/repos/{self.runner.repository}/pulls/{pull['number']}"
        headers = {"Authorization": f"Bearer {self.gitea.tokens['bot']}"}
        how = {"Do": "merge", "delete_branch_after_merge": True}
        wait_until(lambda: httpx.post(f"{address}/merge", json=how, headers=headers).is_success)
        merged = self.call("GET", f"pulls/{pull['number']}")["merge_commit_sha"]
        wait_until(lambda: self.call("GET", "branches/main")["commit"]["id"] == merged)

    def waivers(self):
        return base64.b64decode(self.call("GET", "contents/python/waives.txt")["content"]).decode()


def other_python(folder):
    """With pytest, and unwaive as a machine that only applies the list has it."""
    subprocess.run([SERVICES / "python/bin/python", "-m", "venv", folder], check=True)
    install = [folder / "bin/python", "-m", "pip", "install", "--quiet"]
    subprocess.run([*install, "pytest"], check=True)
    subprocess.run([*install, "--no-deps", ROOT], check=True)
    (folder / "bin/unwaive").unlink()  # The jobs then find ours, and need not each install one.


@pytest.fixture
def hosted(gitea, repo, tmp_path, monkeypatch):
    library = gitea.new_repository()
    note = base64.b64encode(b"vendored").decode()
    gitea.call("bot", "POST", f"repos/{library}/contents/note.txt", content=note)
    repo.git("submodule", "add", f"{gitea.url}/{library}.git", "vendor")
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "*.bin")
    repo.write({**project_files("[ubuntu-latest]"), "weights.bin": "heavy"})
    monkeypatch.chdir(repo.root / "python")
    repo.run("init", "--workflows").expect(0)
    repo.commit("start", {"python/unwaive.toml": repo.read("python/unwaive.toml") + QUICK})
    name = gitea.new_repository()
    gitea.publish(repo, name)

    pythons = tmp_path / "runner/pythons"
    other_python(pythons / "3.13")
    (pythons / OWN_PYTHON).symlink_to(sys.prefix)
    return Hosted(Runner(gitea, name, repo.root / ".github/workflows", pythons.parent))


def test_from_the_first_night_to_a_ready_removal(hosted):
    screened = hosted.night()
    assert screened["title"] == "Put 1 waiver on probation"
    assert hosted.review(screened) == "ready"
    hosted.merge(screened)
    assert "XFAIL" in hosted.waivers()
    assert "Store the reports" not in hosted.ordinary_ci(source="stranger/fork").log
    assert hosted.night() is None

    logs = [hosted.ordinary_ci().log for _ in range(2)]
    assert "coverage of 2 tests" in logs[0]
    removal = hosted.night()
    assert removal["title"] == "Remove 1 waiver"
    assert hosted.review(removal) == "ready"

    assert "Obey the comment" not in hosted.comment(removal, "/bot run", "NONE").log
    only_here = f"/bot run --gpu-type py{OWN_PYTHON.replace('.', '')}"
    hosted.comment(removal, only_here, "MEMBER").expect_green()
    assert "SUCCESS" in hosted.call("GET", f"issues/{removal['number']}/comments")[-1]["body"]
    hosted.merge(removal)
    assert hosted.waivers() == ""


def test_the_workflows_of_the_first_release_still_work(gitea, repo, tmp_path):
    settings = f'platforms = ["H100", "B200"]\nresults.ref = "refs/unwaive/results"\n{QUICK}'
    repo.waive("test_a.py::test_a")
    repo.commit("start", {"test_a.py": "def test_a(): assert id", "unwaive.toml": settings})
    name = gitea.new_repository()
    gitea.publish(repo, name)
    hosted = Hosted(Runner(gitea, name, ROOT / "tests/released/8c76bd3/workflows", tmp_path))
    removal = hosted.night()
    assert hosted.review(removal, "pull_request_target") == "ready"
    hosted.comment(removal, "/bot skip --comment waivers", "MEMBER").expect_green()
    assert hosted.statuses(removal)["unwaive/tests"].startswith("skipped")


def test_a_night_on_which_nothing_can_run_is_red(gitea, repo, tmp_path):
    repo.waive("test_a.py::test_a")
    repo.write({"test_a.py": "def test_a(): pass", "conftest.py": "import absent"})
    own = "jobs: {test: {runs-on: ubuntu-latest, steps: [{run: pytest}]}}"
    repo.write({".github/workflows/ci.yml": own})
    repo.run("init", "--workflows").expect(0)
    repo.commit("start")
    name = gitea.new_repository()
    gitea.publish(repo, name)
    runner = Runner(gitea, name, repo.root / ".github/workflows", tmp_path)
    night = runner.play("unwaive-sweep.yml", "workflow_dispatch")
    assert not night.is_green
    assert "absent" in night.log


@pytest.mark.parametrize("is_derived", [True, False], ids=["derived", "to-fill-in"])
def test_the_workflows_pass_actionlint_and_zizmor(repo, monkeypatch, is_derived):
    repo.write(project_files("[ubuntu-latest, macos-latest, windows-latest]"))
    if not is_derived:
        (repo.root / ".github/workflows/ci.yml").unlink()
        repo.write({"python/unwaive.toml": 'platforms = ["H100", "windows-py312"]'})
        repo.write({".github/actionlint.yaml": "self-hosted-runner: {labels: [H100]}"})
    use = {"uses": "./own", "with": {"args": "check"}}
    own = {"on": "push", "jobs": {"own": {"runs-on": "ubuntu-latest", "steps": [use]}}}
    repo.write({"own/action.yml": (ROOT / "action.yml").read_bytes()})
    repo.write({".github/workflows/own.yml": yaml.safe_dump(own)})
    monkeypatch.chdir(repo.root / "python")
    repo.run("init", "--workflows").expect(0)
    written = sorted(repo.root.glob(".github/workflows/unwaive-*"))
    assert len(written) == 5
    subprocess.run([installed("actionlint")], check=True)
    audited = [*written, repo.root / "own/action.yml"]
    subprocess.run([installed("zizmor"), "--offline", *audited], check=True)


def test_unwaive_is_installed_without_changing_the_tests_python(repo, tmp_path):
    repo.commit("start", project_files("[ubuntu-latest]"))
    repo.run("init", "--workflows").expect(0)
    steps = yaml.safe_load(repo.read(".github/workflows/unwaive-sweep.yml"))["jobs"]["sweep"][
        "steps"
    ]
    [script] = [step["run"] for step in steps if step.get("name", "").startswith("Install unwaive")]
    env = {
        "PATH": "/usr/bin:/bin",
        "PYTHON": str(SERVICES / "python/bin/python"),
        "SOURCE": str(ROOT),
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_PATH": str(tmp_path / "paths"),
    }
    subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=os.environ | env, check=True)
    [command] = Path((tmp_path / "paths").read_text().strip()).iterdir()
    assert "waives.txt" in subprocess.check_output([command, "list", "--format=json"], text=True)
