"""The command and the variables with which a project's pytest is started."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from unwaive.matrix.machine import PLATFORM_VARIABLE
from unwaive.matrix.platforms import UNNAMED
from unwaive.presets.general import PytestRoot
from unwaive.project.project import Project
from unwaive.pytest_driver.suite import Suite

PYTEST_VARIABLE = "UNWAIVE_PYTEST"


def suite_for(
    project: Project, pytest_root: PytestRoot, platform: str, arguments: Sequence[str]
) -> Suite:
    pythonpath = list(pytest_root.pythonpath)
    if project.is_scratch:
        # An editable install leads to the user's own checkout, so this one must come before it.
        pythonpath += filter(Path.is_dir, (project.root / "src", project.root))
    return Suite(
        root=pytest_root.root,
        command=pytest_command(project),
        arguments=tuple(arguments),
        env=variables_for(project, platform),
        pythonpath=tuple(pythonpath),
        changes_quickly=project.is_scratch,
    )


def variables_for(project: Project, platform: str) -> dict[str, str]:
    """What the settings add to the environment of tests and builds on this platform."""
    env = {**project.settings.sweep.env, **project.platforms.environment_of(platform)}
    if platform != UNNAMED:
        env[PLATFORM_VARIABLE] = platform
    return env


def from_root(project: Project, command: Sequence[str]) -> tuple[str, ...]:
    """The command of a setting. A program that is given as a path starts from their folder."""
    program, *arguments = command
    if Path(program).name != program:
        places = (root / program for root in (project.root, project.home))
        program = str(next(filter(Path.exists, places), program))
    return (program, *arguments)


def pytest_command(project: Project) -> tuple[str, ...]:
    if command := project.settings.sweep.command:
        return from_root(project, command)
    if stated := os.environ.get(PYTEST_VARIABLE, "").strip():
        program, *arguments = from_root(project, shlex.split(stated))
        # Windows would look beside unwaive's own Python first.
        return (shutil.which(program) or program, *arguments)
    # unwaive itself may live in an environment of its own, without the project's packages.
    for environment in filter(None, [os.environ.get("VIRTUAL_ENV"), project.home / ".venv"]):
        scripts = Path(environment, "Scripts" if os.name == "nt" else "bin")
        python = shutil.which("python", path=scripts)
        if python and shutil.which("pytest", path=scripts):
            return (python, "-m", "pytest")
    return (sys.executable, "-m", "pytest")
