"""The jobs of a project's GitHub Actions workflows that run tests, and their platforms."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unwaive.matrix.claims import CPYTHON
from unwaive.matrix.tox import python_name
from unwaive.util import files, yamltext
from unwaive.util.errors import UnwaiveError

_RUNS_TESTS = re.compile(r"\b(pytest|tox|nox|tests?)\b", re.IGNORECASE)
_OWN_JOB = re.compile(r"\bunwaive\s+(sweep|bot|review|ingest)\b")
_RUNS_PYTEST = re.compile(r"(?<![\w-])(pytest|tox|nox)\b(?![\w-])")
_HARDWARE_KEY = re.compile(
    r"(os|platform|runner|runs.on|gpu|device|accelerator|hardware|backend|arch)([-_](type|name))?"
)
_PYTHON_KEY = re.compile(r"py(thon)?([-_]?ver(sion)?)?")
_TOX_KEY = re.compile(r"tox([-_]?env)?")
_OTHER_PYTHON = re.compile(r"(?P<name>pypy|graalpy)(?:[-@]?3\.(?P<minor>\d+))?")
_SYSTEMS = {"ubuntu": "linux", "macos": "macos", "windows": "windows"}
_WORKFLOWS = ".github/workflows/*.y*ml"
_MAX_JOBS = 256  # GitHub's own limit for a matrix


# A part of a workflow, or one row of a matrix: its values by their keys.
Fields = dict[str, Any]


@dataclass(frozen=True, eq=False)
class WorkflowJob:
    """A job of the project's own that runs tests."""

    path: Path
    workflow: Fields
    name: str
    fields: Fields

    @property
    def steps(self) -> list[Fields]:
        return _mappings(self.fields.get("steps"))

    @property
    def matrix(self) -> object:
        return mapping(self.fields.get("strategy")).get("matrix", {})

    @property
    def rows(self) -> list[Fields]:
        return _combinations(mapping(self.matrix))

    def machine_of(self, row: Fields) -> dict[str, str]:
        """Its system, hardware and Python in that row, as words for a platform's name."""
        runner = self.fields.get("runs-on")
        system = {"os": runner} if str(runner).startswith(tuple(_SYSTEMS)) else {}
        return _python_set_up(self.fields) | _describe(system | row)


def ci_platforms(root: Path) -> list[str]:
    """One name for each system, hardware and Python of the test jobs, from the parts that vary."""
    jobs = [job.machine_of(row) for job in jobs_of(root) for row in job.rows]
    varying = _varying_keys(jobs)
    unnamed = ""
    if _is_cpython_implied(jobs):
        varying.add("python")
        unnamed = CPYTHON
    keys = [key for key in dict.fromkeys(itertools.chain(*jobs)) if key in varying]
    keys.sort(key=lambda key: key == "python")  # It ends a name: `linux-py312`.
    names = ("-".join(job[key] for key in keys if key in job) or unnamed for job in jobs)
    return list(dict.fromkeys(filter(None, names)))


def jobs_of(root: Path) -> list[WorkflowJob]:
    return [job for path in _workflows_of(root) for job in _test_jobs(path)]


def _workflows_of(root: Path) -> list[Path]:
    """The project's own, which are its repository's. Those that `init` wrote are left out."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    paths = sorted(root.glob(_WORKFLOWS)) or sorted(top.glob(_WORKFLOWS))
    return [path for path in paths if not path.name.startswith("unwaive-")]


def _varying_keys(jobs: list[dict[str, str]]) -> set[str]:
    values = defaultdict(set)
    for job in jobs:
        for key, value in job.items():
            values[key].add(value)
    return {key for key in values if len(values[key]) > 1}


def _is_cpython_implied(jobs: list[dict[str, str]]) -> bool:
    """Whether some jobs run on PyPy or its like, and the others name no Python."""
    pythons = [job["python"] for job in jobs if "python" in job]
    return 0 < len(pythons) < len(jobs) and all(map(_OTHER_PYTHON.match, pythons))


def _test_jobs(path: Path) -> Iterator[WorkflowJob]:
    try:
        workflow = mapping(yamltext.load(files.read_text(path)))
    except (yamltext.BadYaml, UnwaiveError):
        return  # GitHub does not run it either.
    for name, job in mapping(workflow.get("jobs")).items():
        job = mapping(job)
        scripts = [step.get("run") for step in _mappings(job.get("steps"))]
        words = " ".join(map(str, [name, job.get("uses"), *scripts]))
        is_own = _OWN_JOB.search(words) and not _RUNS_PYTEST.search(words)
        if _RUNS_TESTS.search(words) and not is_own:
            yield WorkflowJob(path, workflow, name, job)


def _python_set_up(job: Fields) -> dict[str, str]:
    """The Python that a job asks for by name, outside its matrix."""
    for step in [job, *_mappings(job.get("steps"))]:
        if python := _describe(mapping(step.get("with"))).get("python"):
            return {"python": python}
    return {}


def _combinations(matrix: Fields) -> list[Fields]:
    """The jobs of a matrix, after its `exclude` and `include`."""
    axes = {key: values for key, values in matrix.items() if isinstance(values, list)}
    included = _mappings(axes.pop("include", None))
    excluded = _mappings(axes.pop("exclude", None))
    jobs = _product(axes, excluded) if axes or not included else []
    extra = []
    for addition in included:
        shared = axes.keys() & addition.keys()
        fitting = [job for job in jobs if all(job[key] == addition[key] for key in shared)]
        for job in fitting:
            job.update(addition)
        if not fitting:
            extra.append(addition)
    return jobs + extra


def _product(axes: dict[str, list[Any]], excluded: list[Fields]) -> list[Fields]:
    rows = itertools.islice(itertools.product(*axes.values()), _MAX_JOBS)
    jobs = (dict(zip(axes, row, strict=True)) for row in rows)
    return [job for job in jobs if not any(_fits(rule, job) for rule in excluded)]


def _fits(rule: object, value: object) -> bool:
    """A mapping in `exclude` need name only some of the keys."""
    if isinstance(rule, dict) and isinstance(value, dict):
        return all(_fits(wanted, value.get(key)) for key, wanted in rule.items())
    return rule == value


def _describe(job: Fields) -> dict[str, str]:
    """Those of a job's values that describe its machine, as words for a platform's name."""
    words: dict[str, str] = {}
    for key, value in job.items():
        if isinstance(value, dict):
            words |= _describe(value)
        elif isinstance(value, str) and "${{" not in value:
            words |= _describe_value(key, value)
    return words


def _describe_value(key: str, value: str) -> dict[str, str]:
    if _TOX_KEY.fullmatch(key.lower()):
        pythons = filter(None, map(python_name, value.split("-")))
        return {"python": python} if (python := next(pythons, "")) else {}
    if _PYTHON_KEY.fullmatch(key.lower()):
        if other := _OTHER_PYTHON.match(value):
            digits = f"3{other['minor']}" if other["minor"] else ""
            return {"python": other["name"] + digits}
        version = re.match(r"(?:c?python-?|py)?3\.?(\d+)", value)
        return {"python": f"py3{version[1]}"} if version else {}
    if not _HARDWARE_KEY.fullmatch(key.lower()):
        return {}
    if system := _SYSTEMS.get(value.lower().partition("-")[0]):
        return {"os": f"{system}-arm" if value.endswith("-arm") else system}
    return {key: re.sub(r"[^\w.-]+", "_", value)}


def mapping(value: object) -> Fields:
    """Empty where a workflow has anything else."""
    return value if isinstance(value, dict) else {}


def _mappings(value: object) -> list[Fields]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
