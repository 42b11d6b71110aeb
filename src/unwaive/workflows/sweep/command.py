"""The command that starts a project's pytest."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from unwaive.matrix.machine import PLATFORM_VARIABLE
from unwaive.matrix.platforms import UNNAMED
from unwaive.presets.general import Layer
from unwaive.project import Project
from unwaive.runners.launch import Suite


def suite_for(project: Project, layer: Layer, platform: str, arguments: Sequence[str]) -> Suite:
    env = {**project.settings.sweep.env, **project.fleet.environment_of(platform)}
    if platform != UNNAMED:
        env[PLATFORM_VARIABLE] = platform
    return Suite(layer.root, _command(project), tuple(arguments), env, layer.pythonpath)


def _command(project: Project) -> tuple[str, ...]:
    if command := project.settings.sweep.command:
        program = project.root / command[0]
        return (str(program), *command[1:]) if Path(command[0]).name != command[0] and program.exists() else command
    # unwaive itself may live in an environment of its own, without the project's packages.
    for environment in filter(None, [os.environ.get("VIRTUAL_ENV"), project.root / ".venv"]):
        scripts = Path(environment, "Scripts" if os.name == "nt" else "bin")
        if shutil.which("pytest", path=scripts) and (python := shutil.which("python", path=scripts)):
            return (python, "-m", "pytest")
    return (sys.executable, "-m", "pytest")
