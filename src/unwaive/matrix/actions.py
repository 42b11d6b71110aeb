"""The platforms that a project's GitHub Actions workflows run tests on."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unwaive.util import files, yamltext
from unwaive.util.errors import UnwaiveError

_RUNS_TESTS = re.compile(r"\b(pytest|tox|nox|tests?|unwaive)\b", re.IGNORECASE)
_HARDWARE_KEY = re.compile(
    r"(os|platform|runner|runs.on|gpu|device|accelerator|hardware|backend|arch)([-_](type|name))?"
)
_PYTHON_KEY = re.compile(r"py(thon)?([-_]?ver(sion)?)?")
_SYSTEMS = {"ubuntu": "linux", "macos": "macos", "windows": "windows"}
_MAX_JOBS = 256  # GitHub's own limit for a matrix


def ci_platforms(root: Path) -> list[str]:
    """One name for each system, hardware and Python in the test jobs' matrices, from the parts that vary."""
    jobs = [
        job for path in sorted(root.glob(".github/workflows/*.y*ml")) for job in _test_jobs(path)
    ]
    varying = [
        key
        for key in dict.fromkeys(itertools.chain(*jobs))
        if len({job[key] for job in jobs if key in job}) > 1
    ]
    varying.sort(key=lambda key: key == "python")
    names = ("-".join(job[key] for key in varying if key in job) for job in jobs)
    return list(dict.fromkeys(filter(None, names)))


def _test_jobs(path: Path) -> Iterator[dict[str, str]]:
    try:
        workflow = yamltext.load(files.read_text(path))
    except (yamltext.BadYaml, UnwaiveError):
        return  # GitHub does not run it either.
    for name, job in _mapping(_mapping(workflow).get("jobs")).items():
        job = _mapping(job)
        commands = [
            name,
            job.get("uses"),
            *(step.get("run") for step in _mappings(job.get("steps"))),
        ]
        if not _RUNS_TESTS.search(" ".join(map(str, commands))):
            continue
        for values in _combinations(_mapping(_mapping(job.get("strategy")).get("matrix"))):
            runner = job.get("runs-on")
            yield _describe(
                ({"os": runner} if str(runner).startswith(tuple(_SYSTEMS)) else {}) | values
            )


def _combinations(matrix: dict[str, Any]) -> list[dict[str, Any]]:
    axes = {key: values for key, values in matrix.items() if isinstance(values, list)}
    included, excluded = _mappings(axes.pop("include", None)), _mappings(axes.pop("exclude", None))
    product = (
        itertools.islice(itertools.product(*axes.values()), _MAX_JOBS)
        if axes or not included
        else ()
    )
    jobs = [dict(zip(axes, values, strict=True)) for values in product]
    jobs = [
        job
        for job in jobs
        if not any(all(job.get(k) == v for k, v in rule.items()) for rule in excluded)
    ]
    extra = []
    for addition in included:
        fitting = [
            job
            for job in jobs
            if all(job[key] == addition[key] for key in axes.keys() & addition.keys())
        ]
        for job in fitting:
            job.update(addition)
        if not fitting:
            extra.append(addition)
    return jobs + extra


def _describe(values: dict[str, Any]) -> dict[str, str]:
    described: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            described |= _describe(value)
        elif not isinstance(value, str) or "${{" in value:
            continue
        elif _PYTHON_KEY.fullmatch(key.lower()):
            if version := re.match(r"3\.(\d+)", value):
                described["python"] = f"py3{version[1]}"
        elif _HARDWARE_KEY.fullmatch(key.lower()):
            if system := _SYSTEMS.get(value.lower().partition("-")[0]):
                described["os"] = system + ("-arm" if value.endswith("-arm") else "")
            else:
                described[key] = re.sub(r"[^\w.-]+", "_", value)
    return described


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _mappings(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
