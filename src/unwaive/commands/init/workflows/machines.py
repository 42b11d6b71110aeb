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
    """Each platform goes to the first job that has it. The project's main test job leads."""
    platforms = project.matrix.platform_names or [UNNAMED]
    models = [each for each in map(ModelJob, jobs_of(project.root)) if each.is_usable]
    offers = [_machines_of(model, platforms) for model in models]
    offers = [each for each in offers if not _is_a_side_job(each, platforms)]
    offers.sort(key=lambda each: (not each.model.is_everyday, -len(each.platforms), each.model.gap))
    lacking = list(platforms)
    found = []
    for offer in offers:
        if rows := [row for row in offer.rows if row[PLATFORM_KEY] in lacking]:
            found.append(Machines(offer.model, rows))
            lacking = [name for name in lacking if name not in offer.platforms]
    if lacking:
        found.append(Machines(_bare_job(project), list(map(_row_for, lacking))))
    return found


def _machines_of(model: ModelJob, platforms: list[str]) -> Machines:
    named = [(_platform_of(model, row, platforms), row) for row in model.job.rows]
    return Machines(model, [{PLATFORM_KEY: Quoted(name), **row} for name, row in named if name])


def _is_a_side_job(offer: Machines, platforms: list[str]) -> bool:
    """One for the docs, say. It would have to be filled in, and a plain runner serves better."""
    covers_few = 2 * len(offer.platforms) < len(platforms)
    return bool(offer.model.gap) and covers_few and all(map(_is_hosted, offer.platforms))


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


def _is_hosted(platform: str) -> bool:
    """GitHub has a machine for a name that gives only a system and a Python."""
    return platform == UNNAMED or set(platform.split("-")) <= {*_HOSTED, *_pythons_in(platform)}


def _pythons_in(platform: str) -> list[str]:
    return [word for word in platform.split("-") if python_name(word) or word == CPYTHON]


def _row_for(platform: str) -> Fields:
    pythons = _pythons_in(platform)
    hosted = _HOSTED[traits_in(platform).get("os", "linux")]
    return {
        PLATFORM_KEY: Quoted(platform),
        "runner": hosted if _is_hosted(platform) else ["self-hosted", Quoted(platform)],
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
