"""The jobs of a project's GitHub Actions workflows that run tests, and their platforms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from unwaive.matrix.actions_commands import is_main_job, may_run_tests, starts_tests
from unwaive.matrix.actions_machines import Machine, describe, describe_runner, platform_names
from unwaive.matrix.actions_syntax import Fields, combinations, evaluated, mapping, mappings
from unwaive.matrix.claims import CPYTHON
from unwaive.util import files, yamltext
from unwaive.util.errors import UnwaiveError

_WORKFLOWS = ".github/workflows/*.y*ml"
_SIGNS_OF_A_PROJECT = ("pyproject.toml", "setup.py", "pytest.ini")
_MAX_CALLS = 1024  # of reusable workflows, by one job and those that it calls


@dataclass(frozen=True, eq=False)
class WorkflowJob:
    """A job of the project's own."""

    path: Path
    workflow: Fields
    name: str
    fields: Fields
    inputs: Fields = field(default_factory=dict)  # from the job that calls its workflow

    @property
    def title(self) -> str:
        return f"the job {self.name} of {self.path.name}"

    @property
    def steps(self) -> list[Fields]:
        return mappings(self.fields.get("steps"))

    @property
    def env(self) -> Fields:
        return mapping(self.workflow.get("env")) | mapping(self.fields.get("env"))

    @property
    def defaults(self) -> Fields:
        """The shell and the folder of its `run` steps."""
        levels = (self.workflow, self.fields)
        of_workflow, of_job = (mapping(mapping(each.get("defaults")).get("run")) for each in levels)
        return of_workflow | of_job

    @cached_property
    def test_steps(self) -> list[Fields]:
        return [step for step in self.steps if starts_tests(str(step.get("run", "")))]

    @cached_property
    def matrix(self) -> object:
        stated = mapping(self.fields.get("strategy")).get("matrix", {})
        return evaluated(stated, {"inputs": self.inputs}) if self.inputs else stated

    @property
    def is_matrix_listed(self) -> bool:
        """Whether it is written out, and not computed when the workflow runs."""
        axes = mapping(self.matrix).values()
        return isinstance(self.matrix, dict) and all(isinstance(axis, list) for axis in axes)

    @property
    def rows(self) -> list[Fields]:
        return combinations(mapping(self.matrix))

    def value_in(self, row: Fields, value: object) -> Any:
        """A value of the job's, with the expressions worked out that this row decides."""
        contexts = {"env": self.env}
        if self.is_matrix_listed or row:
            contexts["matrix"] = row
        if self.inputs:
            contexts["inputs"] = self.inputs
        return evaluated(value, contexts)

    def labels_of(self, row: Fields) -> list[str]:
        """Those of its runner in that row, as far as they can be read."""
        return list(_labels_in(self.value_in(row, self.fields.get("runs-on", []))))

    def machine_of(self, row: Fields) -> Machine:
        """Its system, hardware and Python in that row."""
        stated = self._python_in(row) | describe(self.value_in(row, self.fields.get("with", {})))
        stated |= describe(row)
        runner = describe_runner(self.labels_of(row), stated)
        return describe(self.inputs) | runner | stated

    @property
    def is_machine_known(self) -> bool:
        described = (self.machine_of(row).keys() - {"python"} for row in self.rows)
        return self.is_matrix_listed and all(described)

    def _python_in(self, row: Fields) -> Machine:
        """The one that a step asks for by name."""
        for step in self.steps:
            if python := describe(mapping(self.value_in(row, step.get("with")))).get("python"):
                return {"python": python}
        # The runner's own Python is a platform beside those that other jobs name.
        is_main = self.test_steps and is_main_job(self.name, self.fields)
        return {"python": CPYTHON} if is_main and "python" not in describe(self.inputs) else {}


def ci_platforms(root: Path) -> list[str]:
    """One name for each system, hardware and Python of the test jobs, from the parts that vary."""
    return platform_names([job.machine_of(row) for job in jobs_of(root) for row in job.rows])


def jobs_of(root: Path) -> list[WorkflowJob]:
    """The project's test jobs. One of a reusable workflow is there once for each call."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    if any(root.glob(_WORKFLOWS)):
        top = root
    paths = [path for path in sorted(top.glob(_WORKFLOWS)) if not path.name.startswith("unwaive-")]
    by_file = {path.name: _jobs_in(path) for path in paths}
    everything = [job for jobs in by_file.values() for job in jobs]
    called = set(map(_file_called_by, everything))
    starting = [job for job in everything if job.path.name not in called or _starts_by_itself(job)]
    found = [each for job in starting for each in _test_jobs(job, by_file)]
    return [job for job in found if not _tests_a_neighbour(job, top, root)]


def _jobs_in(path: Path) -> list[WorkflowJob]:
    try:
        workflow = mapping(yamltext.load(files.read_text(path)))
    except (yamltext.BadYaml, UnwaiveError):
        return []  # GitHub does not run it either.
    jobs = mapping(workflow.get("jobs")).items()
    return [WorkflowJob(path, workflow, name, mapping(fields)) for name, fields in jobs]


def _test_jobs(job: WorkflowJob, by_file: dict[str, list[WorkflowJob]]) -> list[WorkflowJob]:
    """Those of the local workflow that it calls, or else the job itself, if it runs tests."""
    # Without its own file, workflows that call each other come to an end.
    others = {name: jobs for name, jobs in by_file.items() if name != job.path.name}
    called = (
        replace(callee, inputs=_inputs_for(callee, job, row))
        for callee in others.get(_file_called_by(job), [])
        for row in job.rows
    )
    found = list(islice((each for one in called for each in _test_jobs(one, others)), _MAX_CALLS))
    if not found:
        return [job] if may_run_tests(job.name, job.fields) else []
    # With a computed matrix there may be more, and the caller stands for those.
    return found if job.is_matrix_listed else [job, *found]


def _file_called_by(job: WorkflowJob) -> str:
    workflow = str(job.fields.get("uses"))
    return Path(workflow).name if workflow.startswith("./") else ""


def _starts_by_itself(job: WorkflowJob) -> bool:
    events = str(job.workflow.get("on"))
    return bool(re.search(r"'(push|pull_request|merge_group|schedule)'", events))


def _inputs_for(callee: WorkflowJob, caller: WorkflowJob, row: Fields) -> Fields:
    event = mapping(mapping(callee.workflow.get("on")).get("workflow_call"))
    declared = mapping(event.get("inputs")).items()
    defaults = {name: mapping(each).get("default", "") for name, each in declared}
    return defaults | mapping(caller.value_in(row, caller.fields.get("with")))


def _tests_a_neighbour(job: WorkflowJob, top: Path, root: Path) -> bool:
    """Whether it tests only other projects of the same repository."""

    def is_a_neighbours(step: Fields) -> bool:
        folder = top / str((job.defaults | step).get("working-directory", "."))
        is_apart = not (folder.is_relative_to(root) or root.is_relative_to(folder))
        return is_apart and any((folder / name).exists() for name in _SIGNS_OF_A_PROJECT)

    return bool(job.test_steps) and all(map(is_a_neighbours, job.test_steps))


def _labels_in(runner: object) -> Iterator[str]:
    """`runs-on` is a label, a list of them, or a mapping with a group."""
    if isinstance(runner, dict):
        yield from _labels_in(runner.get("labels") or runner.get("group"))
    elif isinstance(runner, list):
        for each in runner:
            yield from _labels_in(each)
    elif isinstance(runner, str) and runner and "${{" not in runner:
        yield runner
