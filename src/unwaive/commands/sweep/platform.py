"""The part of a sweep that runs on one platform: collect the waived tests, and try them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from unwaive import ids
from unwaive.commands.sweep.choice import SweepChoice
from unwaive.commands.sweep.rounds import Rounds
from unwaive.evidence.history import ResultHistory
from unwaive.evidence.platforms import PlatformResolver
from unwaive.execution import launchers
from unwaive.execution.collection import CollectedTests
from unwaive.execution.progress import OnProgress, Progress
from unwaive.execution.session import Session
from unwaive.execution.suites import pytest_command
from unwaive.lists.waiver import Waiver
from unwaive.matrix import machine
from unwaive.matrix.platforms import Platform
from unwaive.proof.state import ProofState, State
from unwaive.pytest_driver.launch import Launcher
from unwaive.results.outcome import Status
from unwaive.util.errors import BrokenEnvironment, NoMachine


class PlatformSweep:
    """Tries the waivers that need proof on one platform, and tells the judge what it saw."""

    def __init__(
        self,
        choice: SweepChoice,
        evidence: ResultHistory,
        launcher: Launcher,
        platform: Platform,
        on_progress: OnProgress,
    ) -> None:
        self.platform = platform
        self.collected = CollectedTests()
        self.warnings: list[str] = []
        self._choice = choice
        self._project = choice.project
        self._evidence = evidence
        self._on_progress = on_progress
        self._session = Session(
            choice.project,
            launcher,
            platform.name,
            choice.request.pytest_arguments,
            revision=evidence.revision,
            salt=repr(evidence.checkout.other_revisions),
        )
        self.rounds = Rounds(self._session, evidence, on_progress)
        self._excuses: dict[str, str] = {}  # by test: why it is not run
        self._why_cut_short = "out of budget before it ran"

    def run(self) -> None:
        try:
            waivers = self._waivers_here()
            self._collect(waivers)
            self._try(waivers)
        except NoMachine as error:
            self._why_cut_short = "no machine"
            self.warnings.append(f"{self.platform.name}: {error}")

    def cases_of(self, name: str) -> list[str] | None:
        return self.collected.cases.get(name)

    def proof_states(self, name: str) -> dict[str, ProofState]:
        if cases := self.collected.cases[name]:
            return {test: self._proof_state(test) for test in cases}
        if why := self._project.tests.layout.made_at_run_time(name):
            return {name: ProofState(State.NOT_RUN, note=f"{why}, so it was not collected")}
        return {name: ProofState(State.MISSING, note=self._why_missing(name))}

    def _waivers_here(self) -> list[Waiver]:
        waivers = list(filter(self._may_apply, self._choice.to_try))
        # Queueing is dear, so it is not done just to see what exists.
        if self.platform.name in launchers.remote_platforms(self._project):
            return self._needing_proof_here(waivers)
        return waivers

    def _may_apply(self, waiver: Waiver) -> bool:
        """Before collection the tests' system and Python are not known, so "may" is enough."""
        if not waiver.scope or self.platform.in_scope(waiver.scope) is not False:
            return True
        return self._project.platforms.resolve(waiver.scope).name == self.platform.name

    def _needing_proof_here(self, waivers: Iterable[Waiver]) -> list[Waiver]:
        required_platforms = self._resolver().required_platforms
        return [w for w in waivers if self.platform.name in required_platforms(w).platforms]

    def _resolver(self) -> PlatformResolver:
        return PlatformResolver(self._project, self._choice.waivers, self.platform)

    def _collect(self, waivers: Sequence[Waiver]) -> None:
        self._on_progress(Progress("collecting"))
        self._session.marks = [waiver for waiver in waivers if waiver.mark]
        self.collected = self._session.collect(waiver.lookup_key for waiver in waivers)
        if interpreter := self._session.interpreter:
            detected = machine.traits(interpreter.system, interpreter.version)
            self.platform = self.platform.with_traits(detected)
        self._report_problems()
        with self._evidence.store.writing() as writer:
            writer.add_expansions(self.platform.name, self._evidence.revision, self.collected.cases)

    def _report_problems(self) -> None:
        """Warns of what was not collected through no fault of its own, or raises if that is all."""
        problems = self.collected.problems
        statuses = {problem.status for problem in problems.values()}
        blocked = {
            problem.detail: name
            for name, problem in problems.items()
            if problem.status is Status.BLOCKED
        }
        if statuses == {Status.BLOCKED} and not self.collected.runnable:
            raise BrokenEnvironment(
                f"the test environment is broken, so nothing was recorded: {next(iter(blocked))}\n"
                f"The tests were run with: {' '.join(pytest_command(self._project))}"
            )
        for detail, name in blocked.items():
            self.warnings.append(f"nothing was recorded for {name}: {detail}")
        self.rounds.is_out_of_budget = Status.STOPPED in statuses

    def _try(self, waivers: Sequence[Waiver]) -> None:
        cases = self._cases_of_all(self._needing_proof_here(waivers))
        self._excuses = self._find_excuses(cases, waivers)
        wanted = [test for test in self.collected.found_in if test in cases]
        wanted = [test for test in wanted if test not in self._excuses]
        self._evidence.load(wanted)
        runnable = self.collected.runnable
        without_running = partial(self._session.outcome_without_running, self.collected)
        self._evidence.record([without_running(test) for test in wanted if test not in runnable])
        tests = [test for test in wanted if test in runnable]
        self.rounds.prove(tests, first=self._cases_of_all(self._choice.hints))
        if self._project.settings.sweep.neighbours:
            self.rounds.confirm(tests, self._unwaived_beside(set(tests)))

    def _unwaived_beside(self, tests: set[str]) -> list[str]:
        """These tests and the unwaived ones of the collected files, in their order."""
        deciding = self._choice.waivers.matcher.deciding
        return [
            test
            for test in self.collected.runnable
            if test in tests or not deciding(test, self.platform.in_scope)
        ]

    def _cases_of_all(self, waivers: Iterable[Waiver]) -> set[str]:
        return {test for waiver in waivers for test in self.cases_of(waiver.lookup_key) or ()}

    def _find_excuses(self, tests: Iterable[str], waivers: Sequence[Waiver]) -> dict[str, str]:
        """Why some of these tests are not to be run."""
        # A mark goes whole or not at all, and a scope says that its test runs there.
        marked = self._cases_of_all(waiver for waiver in waivers if waiver.mark)
        scoped = {waiver.test for waiver in waivers if waiver.scope}
        resolver = self._resolver()
        excuses = {}
        for test in tests:
            if pin := self._pin_on(test):
                excuses[test] = f"pinned by line {pin.line}"
            elif test not in marked and not self._choice.is_asked_for(test):
                excuses[test] = "not asked for"
            elif test not in scoped and not resolver.is_needed(test, self.platform.name):
                excuses[test] = "no stage runs it here"
        return excuses

    def _pin_on(self, test: str) -> Waiver | None:
        covering = self._choice.waivers.matcher.covering(test)
        pins = (waiver for waiver in covering if waiver in self._choice.pins)
        return next(filter(self._may_apply, pins), None)

    def _proof_state(self, test: str) -> ProofState:
        proof = self.rounds.proof_state(test)
        if test in self._excuses and not proof.is_cleared:
            return ProofState(State.NOT_RUN, note=self._excuses[test])
        return proof if proof.last else replace(proof, note=self._why_cut_short)

    def _why_missing(self, name: str) -> str:
        path = next(iter(self._project.tests.query_for(name).paths), name)
        if not any(ids.contains(path, test) for test in self.collected.found_in):
            return f"pytest finds no tests in {path}"
        if any(ids.contains(name, test) for test in self.collected.found_in):
            return self._project.tests.layout.why_no_group()
        return "no such test"
