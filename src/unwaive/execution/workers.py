"""Runs batches of tests on one platform, several side by side if that is asked for."""

import copy
import os
import threading
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

from unwaive.execution import launchers
from unwaive.execution.devices import Devices
from unwaive.execution.session import Session
from unwaive.execution.suites import variables_for
from unwaive.pytest_driver.launch import Listener
from unwaive.runners.base import Hardware
from unwaive.util.errors import NoMachine


class Task(NamedTuple):
    """The tests of one pytest, and what they need."""

    tests: list[str]
    hardware: Hardware


class Workers:
    """Each worker is a session with a launcher of its own. The first is the one that was given."""

    def __init__(self, session: Session, jobs: int) -> None:
        self.refusals: dict[Hardware, NoMachine] = {}  # Such hardware is not asked for again.
        self._session = session
        self._jobs = jobs
        self._others: list[Session] = []
        self._is_remote = session.platform in launchers.remote_platforms(session.project)
        self._lock = threading.Lock()

    def run(self, tasks: Iterator[Task], listener: Listener, on_ended: Listener) -> None:
        """Returns when all have ended. The listeners are those of `Session.run_once`."""
        if self._jobs == 1:
            for task in tasks:
                self._run_task(self._session, task, listener, on_ended)
            return
        while len(self._others) < self._jobs - 1:
            self._others.append(self._another_session())
        work = partial(self._work, tasks, self._devices, listener, on_ended)
        launchers.at_once(work, [self._session, *self._others], self._session.launcher.limits)

    def close(self) -> None:
        for session in self._others:
            session.launcher.close()

    def _work(
        self,
        tasks: Iterator[Task],
        devices: Devices,
        listener: Listener,
        on_ended: Listener,
        session: Session,
    ) -> None:
        launcher = session.launcher
        while task := self._next_of(tasks):
            with devices.lend(task.hardware.gpus) as launcher.variables:
                self._run_task(session, task, listener, on_ended)
        launcher.variables = {}
        if self._is_remote:
            launcher.runner.close()  # Another worker may be queueing for what this one holds.

    def _next_of(self, tasks: Iterator[Task]) -> Task | None:
        with self._lock:
            return next(tasks, None)

    def _run_task(
        self, session: Session, task: Task, listener: Listener, on_ended: Listener
    ) -> None:
        if task.hardware in self.refusals:
            return
        session.launcher.runner.request(task.hardware)
        try:
            session.run_once(task.tests, listener, on_ended)
        except NoMachine as error:
            self.refusals[task.hardware] = error
            session.launcher.runner.close()

    def _another_session(self) -> Session:
        session = copy.copy(self._session)
        limits = session.launcher.limits
        session.launcher = launchers.launcher_for(session.project, session.platform, limits)
        return session

    @cached_property
    def _devices(self) -> Devices:
        if self._is_remote:  # Each job gets its own from the cluster.
            return Devices([], {})
        stated = variables_for(self._session.project, self._session.platform)
        return Devices.here({**os.environ, **stated})
