"""Finds a runner for each of a project's platforms."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from unwaive.commands.init.platforms import is_python
from unwaive.commands.init.workflows.model_job import ModelJob
from unwaive.matrix.actions import WorkflowJob, jobs_of
from unwaive.matrix.actions_syntax import Fields
from unwaive.matrix.claims import CPYTHON
from unwaive.matrix.platforms import UNNAMED, traits_in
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
    # The project's other test jobs on these platforms.
    passed_over: list[ModelJob] = field(default_factory=list)

    @property
    def platforms(self) -> list[str]:
        return list(dict.fromkeys(row[PLATFORM_KEY] for row in self.rows))


def find_machines(project: Project) -> list[Machines]:
    """Each platform goes to the first job that has it. The project's main test job leads."""
    platforms = project.matrix.platform_names or [UNNAMED]
    models = [ModelJob(job, project) for job in jobs_of(project.root)]
    everything = [_machines_of(each, platforms) for each in models if each.is_usable]
    offers = [each for each in everything if each.rows and not _is_a_side_job(each, platforms)]
    offers.sort(key=_Rank.of)
    lacking = list(platforms)
    found = []
    for offer in offers:
        if rows := [row for row in offer.rows if row[PLATFORM_KEY] in lacking]:
            taken = Machines(offer.model, rows)
            taken.passed_over = _others_on(taken, everything)
            found.append(taken)
            lacking = [name for name in lacking if name not in offer.platforms]
    if lacking:
        found.append(Machines(_bare_job(project), list(map(_row_for, lacking))))
    return found


class _Rank(NamedTuple):
    """The lower, the better a job serves as the model."""

    is_occasional: bool
    platforms: int
    has_gap: bool
    test_files: int

    @classmethod
    def of(cls, offer: Machines) -> "_Rank":
        model = offer.model
        return cls(
            is_occasional=not model.is_everyday,
            platforms=-len(offer.platforms),
            has_gap=bool(model.gap),
            test_files=-_files_reached(model, offer.rows[0]),
        )


def _files_reached(model: ModelJob, row: Fields) -> int:
    targets = set(model.targets(row))
    test_files = model.project.tests.test_files
    return sum(not targets.isdisjoint((file, *file.parents)) for file in test_files)


def _machines_of(model: ModelJob, platforms: list[str]) -> Machines:
    """Its rows that are on a platform, and run this project's tests and not just its docs, say."""
    rows = []
    for row in model.job.rows:
        name = _platform_of(model, row, platforms)
        if name and (_files_reached(model, row) or not model.project.tests.test_files):
            rows.append({PLATFORM_KEY: Quoted(name), **row})
    return Machines(model, rows)


def _others_on(taken: Machines, offers: list[Machines]) -> list[ModelJob]:
    sharing = [each for each in offers if set(each.platforms) & set(taken.platforms)]
    return [each.model for each in sharing if each.model.job.title != taken.model.job.title]


def _is_a_side_job(offer: Machines, platforms: list[str]) -> bool:
    """One for the docs, say. It would have to be filled in, and a plain runner serves better."""
    covers_few = 2 * len(offer.platforms) < len(platforms)
    return bool(offer.model.gap) and covers_few and all(map(_is_hosted, offer.platforms))


def _platform_of(model: ModelJob, row: Fields, platforms: list[str]) -> str | None:
    """The most specific one whose name fits the row's machine."""
    if platforms == [UNNAMED]:
        return UNNAMED
    machine = model.job.machine_of(row)
    labels = model.job.labels_of(row)
    words = {word.lower() for text in (*machine.values(), *labels) for word in text.split("-")}
    if machine.get("python", "py3").startswith("py3"):
        words.add(CPYTHON)
    fitting = [name for name in platforms if words.issuperset(name.lower().split("-"))]
    # Any `py312` is a `cpython` too, so that word counts for nothing.
    return max(fitting, key=lambda name: len(name.replace(CPYTHON, "")), default=None)


def _is_hosted(platform: str) -> bool:
    """GitHub has a machine for a name that gives only a system and a Python."""
    return platform == UNNAMED or set(platform.split("-")) <= {*_HOSTED, *_pythons_in(platform)}


def _pythons_in(platform: str) -> list[str]:
    return list(filter(is_python, platform.split("-")))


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
    return ModelJob(WorkflowJob(Path(), {}, "others", fields), project)
