"""The text of the jobs that run tests."""

import shlex
from dataclasses import dataclass
from pathlib import PurePosixPath

from unwaive.commands.init.workflows.filling import filled
from unwaive.commands.init.workflows.machines import PLATFORM_KEY, SET_UP_PYTHON, Machines
from unwaive.execution.suites import PYTEST_VARIABLE
from unwaive.matrix.actions_syntax import Fields, mapping
from unwaive.matrix.machine import PLATFORM_VARIABLE
from unwaive.project.project import Project
from unwaive.util.yamltext import Quoted, dump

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
        model = self.machines.model
        calls = [call for each in (model, *self.machines.passed_over) for call in each.calls]
        options = " ".join(model.pytest.for_a_sweep(model.folder, self.project.test_root, calls))
        return filled(
            "sweep-job.yml",
            **self._shared_parts(),
            **self._parts_of_unwaive(),
            options=f" -- {options}" if options else "",
        )

    def tests(self) -> str:
        model = self.machines.model
        return filled(
            "tests-job.yml",
            **self._shared_parts(),
            step=dump(model.step),
            variables=_as_prefix(model.pytest.variables),
            pytest=model.pytest.command,
            arguments="".join(f" {each}" for each in model.pytest.for_a_full_run(model.folder)),
        )

    def bot(self, condition: str) -> str:
        return filled(
            "unwaive-bot.yml",
            **self._shared_parts(),
            **self._parts_of_unwaive(),
            condition=condition,
        )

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
            "home": f'"$GITHUB_WORKSPACE"{inside}',
        }

    def _machine(self) -> str:
        model = self.machines.model
        rows = _with_blanks(self.machines.rows, model.job.rows)
        fields: Fields = {
            "strategy": {"fail-fast": "false", "matrix": {"include": rows}},
            **model.machine,
            "env": model.env | {PLATFORM_VARIABLE: f"${{{{ matrix.{PLATFORM_KEY} }}}}"},
        }
        if model.job.defaults:
            fields["defaults"] = {"run": model.job.defaults}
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

    def _parts_of_unwaive(self) -> dict[str, str]:
        """Those of a step in which unwaive starts pytest."""
        model = self.machines.model
        own = {PYTEST_VARIABLE: model.move.command, "GITHUB_TOKEN": "${{ github.token }}"}
        return {
            "step": dump(model.step | {"env": mapping(model.step.get("env")) | own}),
            "variables": _as_prefix(model.move.variables),
        }


def _with_blanks(rows: list[Fields], all_rows: list[Fields]) -> list[Fields]:
    """Gives `rows` the keys that only the others have, or actionlint would find them undefined."""
    present = {key for row in rows for key in row}
    scalars = [key for row in all_rows for key, value in row.items() if isinstance(value, str)]
    blanks = {key: Quoted("") for key in scalars if key not in present}
    return [row | blanks for row in rows]


def _as_prefix(variables: list[str]) -> str:
    return "".join(f"{each} " for each in variables)


def _as_text(steps: list[Fields]) -> str:
    return f"{dump(steps)}\n" if steps else ""
