"""Finds a runner for each of a project's platforms."""

import re
from dataclasses import dataclass
from pathlib import Path

from unwaive.commands.init.workflows.model_job import ModelJob
from unwaive.matrix.actions import Fields, WorkflowJob, jobs_of
from unwaive.matrix.claims import CPYTHON
from unwaive.matrix.platforms import UNNAMED, traits_in
from unwaive.matrix.tox import python_name
from unwaive.project.project import Project
from unwaive.util.yamltext import Quoted

PLATFORM_KEY = "unwaive-platform"
SET_UP_PYTHON = "actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97"
_HOSTED = {"linux": "ubuntu-latest", "macos": "macos-latest", "windows": "windows-latest"}
_PYTHON = re.compile(r"(?P<name>[a-z]+?)(?:3(?P<minor>\d+))?")


@dataclass
class Machines:
    """The rows of one job's matrix, each with its platform under PLATFORM_KEY."""

    model: ModelJob
    rows: list[Fields]

    @property
    def platforms(self) -> list[str]:
        return list(dict.fromkeys(row[PLATFORM_KEY] for row in self.rows))


def find_machines(project: Project) -> list[Machines]:
    """Each platform goes to the first job that has it, and those that need no filling in lead."""
    platforms = project.matrix.platform_names or [UNNAMED]
    models = [each for each in map(ModelJob, jobs_of(project.root)) if each.is_usable]
    lacking = list(platforms)
    found = []
    for model in sorted(models, key=lambda model: bool(model.gap)):
        named = [(_platform_of(model, row, platforms), row) for row in model.job.rows]
        rows = [{PLATFORM_KEY: Quoted(name), **row} for name, row in named if name in lacking]
        if rows:
            found.append(Machines(model, rows))
            lacking = [name for name in lacking if name not in found[-1].platforms]
    if lacking:
        found.append(Machines(_bare_job(project), list(map(_row_for, lacking))))
    return found


def _platform_of(model: ModelJob, row: Fields, platforms: list[str]) -> str | None:
    """The most specific one whose name fits the row's machine."""
    if platforms == [UNNAMED]:
        return UNNAMED
    machine = model.job.machine_of(row)
    labels = re.findall(r"[\w.-]+", str(model.machine["runs-on"]))
    words = {word.lower() for text in (*machine.values(), *labels) for word in text.split("-")}
    if machine.get("python", "py3").startswith("py3"):
        words.add(CPYTHON)
    fitting = [name for name in platforms if words.issuperset(name.lower().split("-"))]
    return max(fitting, key=len, default=None)


def _row_for(platform: str) -> Fields:
    """GitHub has a machine for a name that gives only a system and a Python."""
    words = platform.split("-")
    pythons = [word for word in words if python_name(word) or word == CPYTHON]
    is_hosted = platform == UNNAMED or set(words) <= {*_HOSTED, *pythons}
    hosted = _HOSTED[traits_in(platform).get("os", "linux")]
    return {
        PLATFORM_KEY: Quoted(platform),
        "runner": hosted if is_hosted else ["self-hosted", Quoted(platform)],
        "python": Quoted(_version_of(pythons[0]) if pythons else ""),
    }


def _version_of(python: str) -> str:
    """`py312` and `pypy311` as setup-python spells them."""
    match = _PYTHON.fullmatch(python)
    if not (match and match["minor"]):
        return ""
    implementation = "" if match["name"] == "py" else match["name"]
    return f"{implementation}3.{match['minor']}"


def _bare_job(project: Project) -> ModelJob:
    """A stand-in for the platforms that no job of the project's own was found for."""
    top = project.repository.root
    checkout: Fields = {}
    if "filter=lfs" in (project.tree.read_text(top / ".gitattributes") or ""):
        checkout["lfs"] = "true"
    if project.tree.exists(top / ".gitmodules"):
        checkout["submodules"] = "recursive"
    python = {"python-version": "${{ matrix.python }}"}
    steps = [
        {"uses": "actions/checkout@", "with": checkout},
        {"uses": SET_UP_PYTHON, "if": "matrix.python", "with": python},
    ]
    fields = {"runs-on": "${{ matrix.runner }}", "steps": steps}
    return ModelJob(WorkflowJob(Path(), {}, "others", fields))
