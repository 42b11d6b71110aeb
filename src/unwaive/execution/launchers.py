"""Where and how a project's pytest is started."""

import math
import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from unwaive.matrix.machine import PLATFORM_VARIABLE, identify
from unwaive.matrix.platforms import UNNAMED, Platform
from unwaive.presets.general import PytestRoot
from unwaive.project import access
from unwaive.project.project import Project
from unwaive.pytest_driver.launch import Launcher, Limits, Suite
from unwaive.runners.base import Runner
from unwaive.runners.local import LocalRunner
from unwaive.runners.slurm import SlurmRunner
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import did_you_mean, join_truncated

T = TypeVar("T")

_MIN_SECONDS_TO_IMPORT = 20


def limits_for(project: Project, timeout: float | None, budget: float | None) -> Limits:
    settings = project.settings.sweep
    timeout = timeout or settings.timeout or project.preset.ci.timeout
    collection = settings.collect_timeout or max(timeout, _MIN_SECONDS_TO_IMPORT)
    return Limits(timeout, collection, time.monotonic() + (budget or math.inf))


def remote_platforms(project: Project) -> list[str]:
    return [name for name, stated in project.settings.platform.items() if stated.slurm]


def runner_for(project: Project, platform: str, limits: Limits, gpus: int = 0) -> Runner:
    if (stated := project.settings.platform.get(platform)) and stated.slurm:
        wishes = replace(stated.slurm, gpus=max(stated.slurm.gpus, gpus * (gpus > 1)))
        return SlurmRunner(wishes, limits.remaining, access.secrets(project))
    return LocalRunner(access.secrets(project))


def launcher_for(project: Project, platform: str, limits: Limits, gpus: int = 0) -> Launcher:
    return Launcher(
        runner_for(project, platform, limits, gpus), project.state.folder() / "runs", limits
    )


def local_launcher(project: Project, limits: Limits) -> Launcher:
    """For the team's own commands, which run here whatever the platform."""
    return Launcher(LocalRunner(access.secrets(project)), project.state.folder() / "runs", limits)


def at_once(work: Callable[[T], None], items: Sequence[T], limits: Limits) -> None:
    """A thread for each. An error or a Ctrl-C ends the others' runs."""
    with ThreadPoolExecutor(len(items) or 1) as pool:
        try:
            list(pool.map(work, items))
        except BaseException:
            limits.interrupted.set()
            raise


def available_platforms(project: Project, name: str | None) -> list[Platform]:
    """The named one; or else this machine's, and all that have a runner."""
    cluster = remote_platforms(project)
    machine = replace(
        identify(project.platforms, name, project.list_file.read(missing_ok=True).entries),
        stage=None,
    )
    declared = list(project.platforms.declared)
    is_known = machine.name in declared or not (declared or project.matrix.is_declared or cluster)
    if not declared and not is_known:  # QA runs on platforms that no table names.
        declared, is_known = project.matrix.platform_names, machine.name != UNNAMED
    if cluster and not (name or os.environ.get(PLATFORM_VARIABLE)):
        return [
            *map(project.platforms.resolve, cluster),
            *([machine] if is_known and machine.name not in cluster else []),
        ]
    if not is_known:
        is_unnamed = machine.name == UNNAMED
        problem = (
            "this machine's platform is not known"
            if is_unnamed
            else f"{machine.name} is not declared"
        )
        advice = "" if is_unnamed else did_you_mean(machine.name, declared)
        raise UnwaiveError(
            f"{problem}: give --platform or UNWAIVE_PLATFORM one of {join_truncated(declared, 12)}{advice}"
        )
    return [machine]


def suite_for(
    project: Project, pytest_root: PytestRoot, platform: str, arguments: Sequence[str]
) -> Suite:
    env = {**project.settings.sweep.env, **project.platforms.environment_of(platform)}
    if platform != UNNAMED:
        env[PLATFORM_VARIABLE] = platform
    # An editable install leads to the user's own checkout, so a scratch one must come before it.
    own = [
        folder
        for folder in (project.root / "src", project.root)
        if project.is_scratch and folder.is_dir()
    ]
    return Suite(
        pytest_root.root,
        pytest_command(project),
        tuple(arguments),
        env,
        (*pytest_root.pythonpath, *own),
        project.is_scratch,
    )


def from_root(project: Project, command: Sequence[str]) -> tuple[str, ...]:
    """A program that the settings give as a path starts from their folder."""
    places = (
        root / command[0]
        for root in (project.root, project.home)
        if root and Path(command[0]).name != command[0]
    )
    return (str(next((place for place in places if place.exists()), command[0])), *command[1:])


def pytest_command(project: Project) -> tuple[str, ...]:
    if command := project.settings.sweep.command:
        return from_root(project, command)
    # unwaive itself may live in an environment of its own, without the project's packages.
    for environment in filter(None, [os.environ.get("VIRTUAL_ENV"), project.home / ".venv"]):
        scripts = Path(environment, "Scripts" if os.name == "nt" else "bin")
        if shutil.which("pytest", path=scripts) and (
            python := shutil.which("python", path=scripts)
        ):
            return (python, "-m", "pytest")
    return (sys.executable, "-m", "pytest")
