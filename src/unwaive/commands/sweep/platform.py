"""The part of a sweep that runs on one platform: collect the waived tests, and try them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from unwaive import ids
from unwaive.commands.sweep.choice import SweepChoice
from unwaive.commands.sweep.company import CompanyFinder
from unwaive.commands.sweep.last_step import LastStep
from unwaive.commands.sweep.neighbours import OutOfBudget
from unwaive.commands.sweep.rounds import Rounds
from unwaive.evidence.history import ResultHistory
from unwaive.evidence.judge import WaiverJudge
from unwaive.evidence.platforms import PlatformResolver
from unwaive.execution import launchers
from unwaive.execution.collection import CollectedTests
from unwaive.execution.leftovers import Leftovers
from unwaive.execution.own_modules import hold_by
from unwaive.execution.progress import OnProgress, Progress
from unwaive.execution.session import Session
from unwaive.execution.suites import pytest_command
from unwaive.inventory.wording import says_flaky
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
        leftovers: Leftovers,
    ) -> None:
        self.platform = platform
        self.collected = CollectedTests()
        self.warnings: list[str] = []
        self._choice = choice
        self._project = choice.project
        self._evidence = evidence
        self._on_progress = on_progress
        self._leftovers = leftovers
        self._session = Session(
            choice.project,
            launcher,
            platform.name,
            choice.request.pytest_arguments,
            revision=evidence.revision,
            salt=repr(evidence.checkout.other_revisions),
            code=evidence.checkout.code,
        )
        self.rounds = Rounds(self._session, evidence, on_progress, self._after_failure)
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
        self.collected = self._session.collect([waiver.lookup_key for waiver in waivers])
        self.platform = self.platform.with_traits(machine.traits_of(self._session.machine))
        self._report_problems()
        self._record_cases()

    def _record_cases(self) -> None:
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
        needing_proof = self._needing_proof_here(waivers)
        cases = self._cases_of_all(needing_proof)
        self._excuses = self._find_excuses(cases, waivers)
        wanted = [test for test in self.collected.found_in if test in cases]
        wanted = [test for test in wanted if test not in self._excuses]
        self._evidence.load(wanted)
        runnable = self.collected.runnable
        without_running = partial(self._session.outcome_without_running, self.collected)
        self._evidence.record([without_running(test) for test in wanted if test not in runnable])
        tests = [test for test in wanted if test in runnable]
        self.rounds.said_flaky = self._cases_of_all(filter(says_flaky, needing_proof))
        self.rounds.prove(tests, first=self._cases_of_all(self._choice.hints))
        self._drop_changing_ids(needing_proof)
        if self._project.settings.sweep.neighbours:
            self._try_among_neighbours(tests, needing_proof)

    def _after_failure(self) -> None:
        self._leftovers.note_new_files()
        self._evidence.checkout.note_changes_by_failure()

    def _try_among_neighbours(self, tests: Sequence[str], waivers: Sequence[Waiver]) -> None:
        finder = CompanyFinder(
            self._project, self._session, self._choice.waivers, self.platform.in_scope
        )
        about_to_be_freed = partial(self._about_to_be_freed, waivers)
        try:
            LastStep(self.rounds, finder, self._leftovers, about_to_be_freed).run(tests)
        except OutOfBudget:
            self.rounds.is_out_of_budget = True
        except BrokenEnvironment as error:
            self.warnings.append(f"the run among neighbours could not be made: {error}")

    def _about_to_be_freed(self, waivers: Sequence[Waiver]) -> set[str]:
        """The tests that would run here after an edit."""
        live = {self.platform.name: self}
        ignores_reasons = self._choice.request.ignore_reasons
        judge = WaiverJudge(self._resolver(), self._evidence, live, ignores_reasons)
        return judge.tests_freed(waivers, self.platform)

    def _drop_changing_ids(self, waivers: Sequence[Waiver]) -> None:
        """Collects again before a line could be narrowed to an id that was seen only once."""
        doubtful = [w.lookup_key for w in waivers if self._may_narrow_to_unseen(w.lookup_key)]
        if doubtful:
            self.collected.drop_changing_ids(self._session.collect(doubtful))
            self._record_cases()

    def _may_narrow_to_unseen(self, name: str) -> bool:
        proofs = {test: self.rounds.proof_state(test) for test in self.cases_of(name) or ()}
        unseen = (test for test, proof in proofs.items() if proof.state is State.NOT_RUN)
        has_unseen_case = any(ids.split(test).case is not None for test in unseen)
        return has_unseen_case and any(proof.has_enough_passes for proof in proofs.values())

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
            if self._session.stale_copy_under(test):
                excuses[test] = "not run"
            elif pin := self._pin_on(test):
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
        if copy := self._session.stale_copy_under(test):
            return ProofState(State.NOT_RUN, note="not run", hold=hold_by(copy))
        if test in self.collected.with_changing_ids:
            return ProofState(
                State.NOT_RUN, note="it has ids that change from run to run, so they were not run"
            )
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
