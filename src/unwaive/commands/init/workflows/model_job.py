"""What our jobs take over from one of the project's own: its machine and its set-up."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath

from unwaive.commands.init.workflows.moving import Move
from unwaive.commands.init.workflows.pytest_line import PytestLine, find_pytest, pytest_lines
from unwaive.matrix.actions import WorkflowJob
from unwaive.matrix.actions_commands import starts_tests
from unwaive.matrix.actions_syntax import EXPRESSION, Fields, mapping
from unwaive.project.project import Project

_MACHINE_KEYS = ("runs-on", "container", "services")
_CHECKOUT_KEYS = ("lfs", "submodules", "path", "ssh-key", "token")
_PUBLISHES = re.compile(
    r"twine upload|publish|gh-release|gh release (create|upload)|(docker|git) push|deploy"
)
_ALWAYS = re.compile(r"\W*(always|cancelled|success)?\W*")
_ON_THE_EVENT = re.compile(r"github\.(event|ref|head_ref|base_ref)")
_IN_POWERSHELL = re.compile(r"\$env:|\w\\\w")
# Variables, escapes, blocks, cmdlets and scripts are where bash and PowerShell part.
_OF_ONE_SHELL = re.compile(
    r"[$`\\{(]|^\s*(&|[A-Z][a-z]+-[A-Z]|(set|copy|del|dir|md|move)\b)|\.(ps1|bat|cmd)\b|activate"
)
_QUOTED_TEXT = re.compile(r"""'[^']*'|"[^"$`]*\"""")
_WORKSPACE = re.compile(r"^\$\{\{\s*github\.workspace\s*\}\}")
_IS_TEST = re.compile(r"(?i)^(?!install|set.?up|prepare|build).*\b(py)?tests?\b")
# What only the project's own workflow has.
_FROM_ELSEWHERE = re.compile(r"\b(needs|inputs)\.\w|actions/download-artifact@")
_PLAIN_PYTEST = PytestLine(before=[], variables=[], start=["python", "-m", "pytest"], words=[])


@dataclass(frozen=True, eq=False)
class ModelJob:
    """A test job, read as the steps that prepare for pytest and the one that starts it."""

    job: WorkflowJob
    project: Project

    @property
    def is_usable(self) -> bool:
        """Whether it starts tests, on runners that are known without the rest of its workflow."""
        if not self._test_step or self._tests_another_project or self._publishes:
            return False
        is_own = not _FROM_ELSEWHERE.search(str([self.machine, self.job.fields.get("strategy")]))
        return self.job.is_matrix_listed and is_own and "runs-on" in self.machine

    @property
    def is_everyday(self) -> bool:
        """Whether its workflow runs for ordinary changes, and not just at night or for a tag."""
        events = self.job.workflow.get("on", "push")
        push = mapping(mapping(events).get("push"))
        is_for_branches = "push" in events and ("tags" not in push or "branches" in push)
        return is_for_branches or "pull_request" in events or "workflow_call" in events

    @property
    def reads_packages(self) -> bool:
        return "packages" in self._permissions

    @property
    def machine(self) -> Fields:
        return {key: self.job.fields[key] for key in _MACHINE_KEYS if key in self.job.fields}

    @property
    def env(self) -> Fields:
        pairs = self.job.env.items()
        return {name: value for name, value in pairs if not _FROM_ELSEWHERE.search(str(value))}

    @property
    def checkout(self) -> Fields:
        """The options of its checkout that say what is fetched, and where to."""
        step = next(filter(_is_own_checkout, self.job.steps), {})
        stated = mapping(step.get("with"))
        options = {key: stated[key] for key in _CHECKOUT_KEYS if key in stated}
        # Our checkout keeps no credentials, so a later step could not fetch these.
        if "git lfs" in self._set_up_script:
            options["lfs"] = "true"
        if "git submodule" in self._set_up_script:
            options["submodules"] = "recursive"
        return options

    @property
    def before_checkout(self) -> list[Fields]:
        """Such as the step that gives a bare container its git."""
        earlier = list(takewhile(lambda step: not _is_own_checkout(step), self.job.steps))
        has_checkout = len(earlier) < self._position
        return [step for step in self.set_up if has_checkout and step in earlier]

    @property
    def set_up(self) -> list[Fields]:
        return [step for step in self._earlier_steps if not _FROM_ELSEWHERE.search(str(step))]

    @cached_property
    def gap(self) -> str:
        """Why the user must complete the set-up; "" if it is whole."""
        if not self._found:
            return "no step was found that starts pytest by a plain command"
        needed = [self._earlier_steps, self._test_step, self.job.env]
        if _FROM_ELSEWHERE.search(str(needed)):
            return "the set-up takes something from another job, or from the workflow's inputs"
        if "environment" in self.job.fields or "id-token" in self._permissions:
            return (
                "the job has an environment or an identity of its own, which ours should not share"
            )
        if not _ALWAYS.fullmatch(str(self._test_step.get("if", ""))):
            return "the step that starts pytest runs only under a condition"
        if any(_ON_THE_EVENT.search(str(step.get("if"))) for step in self.set_up if "run" in step):
            return "a step of the set-up depends on the event or the branch"
        if not self._suits_bash(self._found):
            return "the step that starts pytest is not written for bash"
        if "alpine" in str([self.machine, self.job.matrix]) and "bash" not in str(self.set_up):
            return "our steps need bash, which Alpine lacks"
        if word := self._move(self._found).stranded(self._set_up_script):
            return (
                f"a sweep starts pytest in another folder, where `{word}` would mean another path"
            )
        return ""

    @property
    def pytest(self) -> PytestLine:
        return self._found if self._found and not self.gap else _PLAIN_PYTEST

    @property
    def move(self) -> Move:
        """That call as a sweep has to make it."""
        return self._move(self.pytest)

    @cached_property
    def calls(self) -> list[PytestLine]:
        """All its calls of pytest."""
        return [line for step in self.job.steps for line in pytest_lines(str(step.get("run", "")))]

    @property
    def step(self) -> Fields:
        """The shell, the folder and the variables of the step that starts pytest."""
        if self.gap:
            return {"shell": "bash"}
        stated = self._stated
        kept: Fields = {key: stated[key] for key in ("working-directory", "env") if key in stated}
        return {"shell": stated.get("shell", "bash") if self._has_bash else "bash", **kept}

    @property
    def folder(self) -> Path:
        """Where that step starts."""
        return self._in_repository(self._stated.get("working-directory", "."))

    def targets(self, row: Fields) -> list[Path]:
        """Where the job looks for tests in that row. A path that is not there may mean anything."""
        targets = []
        for step in self.job.test_steps or [self._test_step]:
            stated = self.job.value_in(row, self.job.defaults | step)
            folder = self._in_repository(str(stated.get("working-directory", ".")))
            for line in list(pytest_lines(str(stated["run"]))) or [_PLAIN_PYTEST]:
                targets += line.targets(folder)
        top = self.project.repository.root
        return [path.resolve() if os.path.lexists(path) else top for path in targets]

    @property
    def uploads_reports(self) -> bool:
        uploads = (step for step in self.job.steps if "upload-artifact" in str(step.get("uses")))
        return any(str(mapping(s.get("with")).get("name")).startswith("unwaive-") for s in uploads)

    @property
    def _set_up_script(self) -> str:
        return "\n".join(str(step.get("run", "")) for step in self.set_up)

    @property
    def _permissions(self) -> Fields:
        return mapping(self.job.fields.get("permissions", self.job.workflow.get("permissions")))

    @property
    def _publishes(self) -> bool:
        actions = (f"{step.get('uses')} {step.get('run')}" for step in self._earlier_steps)
        return any(map(_PUBLISHES.search, actions))

    @property
    def _tests_another_project(self) -> bool:
        """As a job does that tries a dependent project with this one's latest code."""
        checkouts = [step for step in self._earlier_steps if _is_checkout(step)]
        places = [mapping(step.get("with")).get("path", ".") for step in checkouts]
        stated = self._stated.get("working-directory", ".")
        return any(PurePosixPath(stated).is_relative_to(place) for place in places)

    @property
    def _stated(self) -> Fields:
        """The step that starts the tests, with the job's defaults."""
        return self.job.defaults | self._test_step

    @property
    def _has_bash(self) -> bool:
        return str(self._stated.get("shell", "bash")).startswith("bash")

    def _suits_bash(self, line: PytestLine) -> bool:
        if any(map(_IN_POWERSHELL.search, line.words)) or (line.before and not self._has_bash):
            return False
        # Windows has PowerShell for a step that names no shell.
        systems = (self.job.machine_of(row).get("os", "") for row in self.job.rows)
        if "shell" in self._stated or not any(each.startswith("windows") for each in systems):
            return True
        commands = [each for each in line.before if not each.lstrip().startswith("#")]
        commands.append(" ".join([*line.start, *line.words]))
        unquoted = (_QUOTED_TEXT.sub("", EXPRESSION.sub("", each)) for each in commands)
        return not any(map(_OF_ONE_SHELL.search, unquoted))

    def _move(self, line: PytestLine) -> Move:
        env = self.env | mapping(self._test_step.get("env"))
        return Move(self.project, line, self.folder, env)

    def _in_repository(self, folder: str) -> Path:
        """Where a step's `working-directory` is in this checkout."""
        inside = PurePosixPath(_WORKSPACE.sub(".", folder))
        checkout = self.checkout.get("path", ".")
        if inside.is_relative_to(checkout):
            inside = inside.relative_to(checkout)
        return self.project.repository.root / inside

    @cached_property
    def _position(self) -> int:
        """Of the step that starts the tests, or else past the last one."""
        signs = (("run", find_pytest), ("run", starts_tests), ("name", _IS_TEST.search))
        for key, fits in signs:
            for position, step in enumerate(self.job.steps):
                if "run" in step and fits(str(step.get(key, ""))):
                    return position
        return len(self.job.steps)

    @property
    def _earlier_steps(self) -> list[Fields]:
        return [step for step in self.job.steps[: self._position] if not _is_own_checkout(step)]

    @property
    def _test_step(self) -> Fields:
        return next(iter(self.job.steps[self._position :]), {})

    @cached_property
    def _found(self) -> PytestLine | None:
        return find_pytest(str(self._test_step.get("run", "")))


def _is_checkout(step: Fields) -> bool:
    return str(step.get("uses")).startswith("actions/checkout@")


def _is_own_checkout(step: Fields) -> bool:
    return _is_checkout(step) and "repository" not in mapping(step.get("with"))
