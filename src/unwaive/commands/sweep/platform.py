"""The part of a sweep that runs on one platform: collect the waived tests, and try them."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from unwaive import ids
from unwaive.commands.sweep.rounds import Rounds
from unwaive.evidence.history import Ledger
from unwaive.execution.collection import Expansion
from unwaive.execution.launchers import suite_for
from unwaive.execution.progress import Progress
from unwaive.inventory.marks import files_using
from unwaive.lists.match import Matcher
from unwaive.lists.waiver import Waiver
from unwaive.matrix import machine
from unwaive.matrix.platforms import Platform
from unwaive.presets.general import Layer
from unwaive.project.project import Project
from unwaive.proof.state import Standing, State
from unwaive.pytest_driver import harness
from unwaive.pytest_driver.launch import Launcher, Suite
from unwaive.pytest_driver.transcript import Trouble
from unwaive.results.outcome import Outcome, Run, Status
from unwaive.util.errors import BrokenEnvironment

_DESELECTED = Trouble(Status.BLOCKED, "deselected by the pytest arguments or by a plugin")


class Trial:
    def __init__(
        self,
        project: Project,
        ledger: Ledger,
        launcher: Launcher,
        platform: Platform,
        arguments: Sequence[str],
        on_progress: Callable[[Progress], None],
    ) -> None:
        self.platform = platform
        self.warnings: list[str] = []
        self.cut_short = "out of budget before it ran"
        self._project, self._ledger, self._launcher, self._arguments = project, ledger, launcher, arguments
        self._run = Run("", platform.name, ledger.revision, repr(ledger.other_revisions))
        self._environments: dict[Layer, str] = {}
        self._marks: list[Waiver] = []
        self._excuses: dict[str, str] = {}
        self._expansion = Expansion(project, (), self._collect)
        self.rounds = Rounds(
            launcher, ledger, self._run, self._suite, project.layer_of, self._environments, on_progress
        )

    def _suite(self, layer: Layer) -> Suite:
        suite = suite_for(self._project, layer, self.platform.name, self._arguments)
        spans = {
            w.subject: (w.mark.file, w.mark.span)
            for w in self._marks
            if w.mark and self._project.layer_of(w.test) == layer
        }
        return replace(suite, marks=spans)

    def _collect(self, layer: Layer, paths: Sequence[str], options: Sequence[str]) -> harness.Collection:
        collection = harness.collect(self._launcher, self._suite(layer), paths, self._run, options)
        if (transcript := collection.transcript) and transcript.python:
            self._environments[layer] = transcript.run.environment
            self.platform = self.platform.with_traits(machine.traits(*transcript.python))
        return collection

    def collect(self, waivers: Sequence[Waiver]) -> None:
        self.rounds.on_progress(Progress("collecting"))
        self._marks = [waiver for waiver in waivers if waiver.mark]
        using = files_using(self._project, self._marks)
        users = {w.subject: [self._project.id_of(path) or "" for path in using[w.mark.path]] for w in waivers if w.mark}
        self._expansion = Expansion(self._project, dict.fromkeys(w.subject for w in waivers), self._collect, users)
        collections = self._expansion.collections
        troubles = [(name, trouble) for collection in collections for name, trouble in collection.troubles.items()]
        blocked = {trouble.detail: name for name, trouble in troubles if trouble.status is Status.BLOCKED}
        if blocked and not any(c.tests for c in collections) and all(t.status is Status.BLOCKED for _, t in troubles):
            raise BrokenEnvironment(
                f"the test environment is broken, so nothing was recorded: {next(iter(blocked))}\n"
                f"The tests were run with: {' '.join(self._suite(Layer(self._project.test_root)).command)}"
            )
        self.warnings += [f"nothing was recorded for {name}: {detail}" for detail, name in blocked.items()]
        self.rounds.out_of_budget = any(trouble.status is Status.STOPPED for _, trouble in troubles)
        with self._ledger.store.writing() as writer:
            writer.add_expansions(self.platform.name, self._ledger.revision, self.expansions)

    def run(
        self,
        waivers: Iterable[Waiver],
        excuse: Callable[[str], str | None],
        matcher: Matcher,
        first: Collection[Waiver] = (),
    ) -> None:
        """Try the tests of these waivers, except those for which there is an excuse."""
        cases = dict.fromkeys(test for waiver in waivers for test in self._expansion.cases[waiver.subject])
        self._excuses = {test: why for test in cases if (why := excuse(test))}
        wanted = [test for test in self._expansion.found_in if test in cases and test not in self._excuses]
        self._ledger.load(wanted)
        runnable = dict.fromkeys(test for collection in self._expansion.collections for test in collection.tests)
        self._ledger.record([self._without_running(test) for test in wanted if test not in runnable])
        tests = [test for test in wanted if test in runnable]
        self.rounds.prove(tests, {test for waiver in first for test in self.expansions.get(waiver.subject, ())})
        if self._project.settings.sweep.neighbours:
            tried = set(tests)
            company = [t for t in runnable if t in tried or not matcher.deciding(t, self.platform.in_scope)]
            self.rounds.confirm(tests, company)

    def _without_running(self, test: str) -> Outcome:
        collection = self._expansion.found_in[test]
        status, detail = collection.trouble_of(test) or _DESELECTED
        run = collection.transcript.run if collection.transcript else replace(self._run, key="not started")
        return Outcome(test, status, run, time.time(), detail=detail)

    @property
    def expansions(self) -> dict[str, list[str]]:
        return self._expansion.cases

    def cases_of(self, name: str) -> list[str] | None:
        return self._expansion.cases.get(name)

    def standings(self, name: str) -> dict[str, Standing]:
        if cases := self._expansion.cases[name]:
            return {test: self._standing(test) for test in cases}
        if why := self._project.preset.made_at_run_time(name):
            return {name: Standing(State.NOT_RUN, note=f"{why}, so it was not collected")}
        return {name: Standing(State.MISSING, note=self._why_missing(name))}

    def _standing(self, test: str) -> Standing:
        standing = self.rounds.standing(test)
        if test in self._excuses and not standing.is_cleared:
            return Standing(State.NOT_RUN, note=self._excuses[test])
        return standing if standing.last else replace(standing, note=self.cut_short)

    def _why_missing(self, name: str) -> str:
        path = next(iter(self._project.preset.selection(name).paths), name)
        if not any(ids.contains(path, test) for test in self._expansion.found_in):
            return f"pytest finds no tests in {path}"
        if any(ids.contains(name, test) for test in self._expansion.found_in):
            return "an integration waiver must be a whole id with its parameters, so this matches nothing"
        return "no such test"
