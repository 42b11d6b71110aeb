"""The part of a sweep that runs on one platform: collect the waived tests, and try them."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from unwaive import ids
from unwaive.commands.sweep.rounds import Rounds
from unwaive.evidence.history import ResultHistory
from unwaive.execution.collection import CollectedTests
from unwaive.execution.launchers import suite_for
from unwaive.execution.progress import Progress
from unwaive.inventory.marks import files_reached_from
from unwaive.lists.match import Matcher
from unwaive.lists.waiver import Waiver
from unwaive.matrix import machine
from unwaive.matrix.platforms import Platform
from unwaive.presets.general import PytestRoot
from unwaive.project.project import Project
from unwaive.proof.state import ProofState, State
from unwaive.pytest_driver import harness
from unwaive.pytest_driver.launch import Launcher, Suite
from unwaive.pytest_driver.transcript import CollectionProblem
from unwaive.results.outcome import Outcome, Run, Status
from unwaive.util.errors import BrokenEnvironment

_DESELECTED = CollectionProblem(Status.BLOCKED, "deselected by the pytest arguments or by a plugin")


class PlatformSweep:
    def __init__(
        self,
        project: Project,
        evidence: ResultHistory,
        launcher: Launcher,
        platform: Platform,
        arguments: Sequence[str],
        on_progress: Callable[[Progress], None],
    ) -> None:
        self.platform = platform
        self.warnings: list[str] = []
        self.cut_short = "out of budget before it ran"
        self._project, self._history, self._launcher, self._arguments = (
            project,
            evidence,
            launcher,
            arguments,
        )
        self._run = Run("", platform.name, evidence.revision, repr(evidence.other_revisions))
        self._environments: dict[PytestRoot, str] = {}
        self._marks: list[Waiver] = []
        self._excuses: dict[str, str] = {}
        self._expansion = CollectedTests(project, (), self._collect)
        self.rounds = Rounds(
            launcher,
            evidence,
            self._run,
            self._suite,
            project.tests.pytest_root_of,
            self._environments,
            on_progress,
        )

    def _suite(self, pytest_root: PytestRoot) -> Suite:
        suite = suite_for(self._project, pytest_root, self.platform.name, self._arguments)
        spans = {
            w.lookup_key: (w.mark.file, w.mark.span)
            for w in self._marks
            if w.mark and self._project.tests.pytest_root_of(w.test) == pytest_root
        }
        return replace(suite, marks=spans)

    def _collect(
        self, pytest_root: PytestRoot, paths: Sequence[str], options: Sequence[str]
    ) -> harness.Collection:
        collection = harness.collect(
            self._launcher, self._suite(pytest_root), paths, self._run, options
        )
        if (transcript := collection.transcript) and transcript.python:
            self._environments[pytest_root] = transcript.run.environment
            self.platform = self.platform.with_traits(machine.traits(*transcript.python))
        return collection

    def collect(self, waivers: Sequence[Waiver]) -> None:
        self.rounds.on_progress(Progress("collecting"))
        self._marks = [waiver for waiver in waivers if waiver.mark]
        users = {
            w.lookup_key: [
                self._project.tests.id_of(path) or ""
                for path in files_reached_from(self._project, w.mark.path)
            ]
            for w in waivers
            if w.mark
        }
        self._expansion = CollectedTests(
            self._project, dict.fromkeys(w.lookup_key for w in waivers), self._collect, users
        )
        collections = self._expansion.collections
        problems = [
            (name, problem)
            for collection in collections
            for name, problem in collection.problems.items()
        ]
        blocked = {
            problem.detail: name for name, problem in problems if problem.status is Status.BLOCKED
        }
        if (
            blocked
            and not any(c.tests for c in collections)
            and all(t.status is Status.BLOCKED for _, t in problems)
        ):
            raise BrokenEnvironment(
                f"the test environment is broken, so nothing was recorded: {next(iter(blocked))}\n"
                f"The tests were run with: {' '.join(self._suite(PytestRoot(self._project.test_root)).command)}"
            )
        self.warnings += [
            f"nothing was recorded for {name}: {detail}" for detail, name in blocked.items()
        ]
        self.rounds.out_of_budget = any(problem.status is Status.STOPPED for _, problem in problems)
        with self._history.store.writing() as writer:
            writer.add_expansions(self.platform.name, self._history.revision, self.expansions)

    def run(
        self,
        waivers: Iterable[Waiver],
        excuse: Callable[[str], str | None],
        matcher: Matcher,
        first: Collection[Waiver] = (),
    ) -> None:
        """Try the tests of these waivers, except those for which there is an excuse."""
        cases = dict.fromkeys(
            test for waiver in waivers for test in self._expansion.cases[waiver.lookup_key]
        )
        self._excuses = {test: why for test in cases if (why := excuse(test))}
        wanted = [
            test for test in self._expansion.found_in if test in cases and test not in self._excuses
        ]
        self._history.load(wanted)
        runnable = dict.fromkeys(
            test for collection in self._expansion.collections for test in collection.tests
        )
        self._history.record(
            [self._without_running(test) for test in wanted if test not in runnable]
        )
        tests = [test for test in wanted if test in runnable]
        self.rounds.prove(
            tests, {test for waiver in first for test in self.expansions.get(waiver.lookup_key, ())}
        )
        if self._project.settings.sweep.neighbours:
            tried = set(tests)
            company = [
                t for t in runnable if t in tried or not matcher.deciding(t, self.platform.in_scope)
            ]
            self.rounds.confirm(tests, company)

    def _without_running(self, test: str) -> Outcome:
        collection = self._expansion.found_in[test]
        status, detail = collection.problem_of(test) or _DESELECTED
        run = (
            collection.transcript.run
            if collection.transcript
            else replace(self._run, key="not started")
        )
        return Outcome(test, status, run, time.time(), detail=detail)

    @property
    def expansions(self) -> dict[str, list[str]]:
        return self._expansion.cases

    def cases_of(self, name: str) -> list[str] | None:
        return self._expansion.cases.get(name)

    def proof_states(self, name: str) -> dict[str, ProofState]:
        if cases := self._expansion.cases[name]:
            return {test: self._proof_state(test) for test in cases}
        if why := self._project.tests.layout.made_at_run_time(name):
            return {name: ProofState(State.NOT_RUN, note=f"{why}, so it was not collected")}
        return {name: ProofState(State.MISSING, note=self._why_missing(name))}

    def _proof_state(self, test: str) -> ProofState:
        proof_state = self.rounds.proof_state(test)
        if test in self._excuses and not proof_state.is_cleared:
            return ProofState(State.NOT_RUN, note=self._excuses[test])
        return proof_state if proof_state.last else replace(proof_state, note=self.cut_short)

    def _why_missing(self, name: str) -> str:
        path = next(iter(self._project.tests.query_for(name).paths), name)
        if not any(ids.contains(path, test) for test in self._expansion.found_in):
            return f"pytest finds no tests in {path}"
        if any(ids.contains(name, test) for test in self._expansion.found_in):
            return self._project.tests.layout.why_no_group()
        return "no such test"
