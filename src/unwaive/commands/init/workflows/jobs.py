"""The text of the jobs that run tests."""

import shlex
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from unwaive.commands.init.workflows.filling import filled
from unwaive.commands.init.workflows.machines import PLATFORM_KEY, SET_UP_PYTHON, Machines
from unwaive.execution.suites import PYTEST_VARIABLE
from unwaive.matrix.actions import Fields, mapping
from unwaive.matrix.machine import PLATFORM_VARIABLE
from unwaive.project.project import Project
from unwaive.util.yamltext import dump

_TRUST_THE_WORKSPACE = {
    "name": "Let git into the container's workspace",
    "run": 'git config --global --add safe.directory "*"',
}


def folder_of(project: Project) -> PurePosixPath:
    """Where the settings are, from the top of the repository."""
    return PurePosixPath(project.root.relative_to(project.repository.root).as_posix())


@dataclass(frozen=True)
class JobWriter:
    """Writes our jobs for the machines of one of the project's own."""

    project: Project
    machines: Machines
    name: str

    def sweep(self) -> str:
        line = self.machines.model.pytest
        options = " ".join(line.for_a_sweep(self._folder, self.project.test_root))
        return filled(
            "sweep-job.yml",
            **self._shared_parts(),
            step=self._step_of_unwaive(),
            options=f" -- {options}" if options else "",
        )

    def tests(self) -> str:
        model = self.machines.model
        return filled(
            "tests-job.yml",
            **self._shared_parts(),
            step=dump(model.step),
            pytest=model.pytest.command,
            arguments="".join(f" {each}" for each in model.pytest.for_a_full_run(self._folder)),
        )

    def bot(self, condition: str) -> str:
        return filled(
            "unwaive-bot.yml",
            **self._shared_parts(),
            step=self._step_of_unwaive(),
            condition=condition,
        )

    @property
    def _folder(self) -> Path:
        return self.project.repository.root / self.machines.model.folder

    def _shared_parts(self) -> dict[str, str]:
        model = self.machines.model
        home = model.checkout.get("path", ".") / folder_of(self.project)
        inside = "" if home == PurePosixPath() else f"/{shlex.quote(str(home))}"
        return {
            "name": self.name,
            "machine": self._machine(),
            "permissions": "packages: read" if model.reads_packages else "",
            "set_up": self._set_up(),
            "install": filled("install-apart.yml", set_up_python=SET_UP_PYTHON),
            "before": "\n".join(model.pytest.before),
            "variables": "".join(f"{each} " for each in model.pytest.variables),
            "home": f'"$GITHUB_WORKSPACE"{inside}',
        }

    def _machine(self) -> str:
        model = self.machines.model
        fields: Fields = {
            "strategy": {"fail-fast": "false", "matrix": {"include": self.machines.rows}},
            **model.machine,
            "env": model.env | {PLATFORM_VARIABLE: f"${{{{ matrix.{PLATFORM_KEY} }}}}"},
        }
        if model.defaults:
            fields["defaults"] = {"run": model.defaults}
        return dump(fields)

    def _set_up(self) -> str:
        model = self.machines.model
        options = dump(model.checkout) if model.checkout else ""
        trust = [_TRUST_THE_WORKSPACE] if "container" in model.machine else []
        later = [*trust, *model.set_up[len(model.before_checkout) :]]
        parts = [_as_text(model.before_checkout), filled("checkout.yml", options=options)]
        parts.append(_as_text(later))
        if model.gap:
            parts.append(filled("fill-in.yml", why=model.gap))
        return "".join(parts)

    def _step_of_unwaive(self) -> str:
        model = self.machines.model
        own = {PYTEST_VARIABLE: model.pytest.command, "GITHUB_TOKEN": "${{ github.token }}"}
        return dump(model.step | {"env": mapping(model.step.get("env")) | own})


def _as_text(steps: list[Fields]) -> str:
    return f"{dump(steps)}\n" if steps else ""
