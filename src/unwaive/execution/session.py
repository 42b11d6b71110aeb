"""The one way to collect and run the tests of a checkout on a platform."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from unwaive import ids
from unwaive.execution.collection import CollectedTests
from unwaive.execution.suites import suite_for
from unwaive.inventory.marks import files_reached_from
from unwaive.lists.waiver import Waiver
from unwaive.matrix.testlists import EVERYTHING
from unwaive.presets.general import PytestRoot
from unwaive.project.project import Project
from unwaive.pytest_driver import collecting, running
from unwaive.pytest_driver.launch import Launcher, Listener
from unwaive.pytest_driver.suite import Suite
from unwaive.pytest_driver.transcript import Interpreter, Mishap
from unwaive.results.outcome import Outcome, Revision, Run, RunMode, Status

_DESELECTED = Mishap(Status.BLOCKED, "deselected by the pytest arguments or by a plugin")


class Cases(NamedTuple):
    """The tests behind some names."""

    runnable: list[str]
    broken: list[Outcome]  # of those that cannot even be collected
    missing: list[str]  # the names that stand for nothing


@dataclass
class Session:
    """Collects and runs tests, and hands back the outcomes without storing them."""

    project: Project
    launcher: Launcher
    platform: str
    arguments: Sequence[str] = ()
    packages: Path | None = None  # a folder whose packages come before the installed ones
    revision: Revision = Revision("", "")
    salt: str = ""  # whatever else belongs to the fingerprint of the environment
    marks: Sequence[Waiver] = ()  # to be lifted
    # What the collections have shown.
    environments: dict[PytestRoot, str] = field(init=False, default_factory=dict)
    interpreter: Interpreter | None = field(init=False, default=None)

    def collect(self, names: Iterable[str]) -> CollectedTests:
        """The tests behind each name. A lifted mark is named by its lookup key."""
        collected = CollectedTests({name: [] for name in names})
        groups = defaultdict(list)
        for name in collected.cases:
            options = self.project.tests.query_for(name).arguments or ()
            groups[self.project.tests.pytest_root_of(name), options].append(name)
        for (pytest_root, options), group in groups.items():
            self._collect_group(collected, pytest_root, options, group)
        return collected

    def find_cases(self, names: Collection[str]) -> Cases:
        """The tests behind the names, which may include EVERYTHING."""
        collected = self._collect_everything() if EVERYTHING in names else self.collect(names)
        tests = dict.fromkeys(test for cases in collected.cases.values() for test in cases)
        runnable = collected.runnable
        broken = [
            self.outcome_without_running(collected, test)
            for test in tests
            if test not in runnable and collected.found_in[test].problem_of(test)
        ]
        missing = [] if EVERYTHING in names else collected.missing
        return Cases([test for test in tests if test in runnable], broken, missing)

    def outcome_without_running(self, collected: CollectedTests, test: str) -> Outcome:
        """The outcome of a test that was not collected, or was deselected."""
        collection = collected.found_in[test]
        status, detail, lacks_import = collection.problem_of(test) or _DESELECTED
        run = replace(self._run(), key="not started")
        if collection.transcript:
            run = collection.transcript.run
        outcome = Outcome(test, status, run, time.time(), detail=detail, lacks_import=lacks_import)
        return outcome.excused(self.project.settings.results.signatures)

    def run_once(
        self,
        tests: Sequence[str],
        mode: RunMode = RunMode.APART,
        listener: Listener = lambda _: None,
    ) -> list[Outcome]:
        """Gives each test one attempt. The listener hears of the outcomes as they come."""
        signatures = self.project.settings.results.signatures
        everything: list[Outcome] = []

        def deliver(outcomes: list[Outcome]) -> None:
            outcomes = [outcome.excused(signatures) for outcome in outcomes]
            everything.extend(outcomes)
            listener(outcomes)

        groups = defaultdict(list)
        for test in tests:
            groups[self.project.tests.pytest_root_of(test)].append(test)
        for pytest_root, group in groups.items():
            suite = self.suite(pytest_root)
            running.run_once(self.launcher, suite, group, self._run(mode), deliver)
        return everything

    def environment_of(self, test: str) -> str | None:
        """The fingerprint of the pytest that runs the test, if that has been started."""
        return self.environments.get(self.project.tests.pytest_root_of(test))

    def suite(self, pytest_root: PytestRoot) -> Suite:
        marks = {
            waiver.lookup_key: waiver.mark
            for waiver in self.marks
            if waiver.mark and self.project.tests.pytest_root_of(waiver.test) == pytest_root
        }
        suite = suite_for(self.project, pytest_root, self.platform, self.arguments)
        suite = replace(suite, marks=marks)
        if not self.packages:
            return suite
        return replace(
            suite,
            pythonpath=(self.packages, *suite.pythonpath),
            arguments=("-p", "no:cacheprovider", *suite.arguments),
            changes_quickly=True,
        )

    def _run(self, mode: RunMode = RunMode.APART) -> Run:
        """A run whose key and fingerprint the launcher will fill in."""
        return Run("", self.platform, self.revision, self.salt, mode)

    def _collect_everything(self) -> CollectedTests:
        collected = CollectedTests()
        # An option in place of the paths leaves their choice to pytest.
        collection = self._collect(PytestRoot(self.project.test_root), [EVERYTHING], ["-q"])
        collected.add_whole(collection, [EVERYTHING])
        return collected

    def _collect_group(
        self,
        collected: CollectedTests,
        pytest_root: PytestRoot,
        options: Sequence[str],
        names: list[str],
    ) -> None:
        """Collects names that one pytest command can serve."""
        query_for = self.project.tests.query_for
        files_of_marks = self._files_of_marks(set(names))
        wanted = (
            path for name in names for path in files_of_marks.get(name, query_for(name).paths)
        )
        paths = [path for path in wanted if _exists(pytest_root, path)]
        if not paths:
            return
        collection = self._collect(pytest_root, paths, options)
        if options:
            collected.add_whole(collection, names)
            return
        rules = query_for(names[0]).rules
        collected.add_matching(collection, names, rules)
        collected.add_marked(collection, files_of_marks)
        for name in names:
            test = rules.canonical(name)
            if name not in files_of_marks and _exists(pytest_root, ids.path_of(test)):
                collected.add_stand_in(collection, name, test)

    def _files_of_marks(self, keys: Collection[str]) -> dict[str, list[str]]:
        """For each mark among these lookup keys, the files in which it may show."""
        paths = {w.lookup_key: w.mark.path for w in self.marks if w.mark and w.lookup_key in keys}
        id_of = self.project.tests.id_of
        reached = {
            path: [id_of(file) or "" for file in files_reached_from(self.project, path)]
            for path in set(paths.values())
        }
        return {key: reached[path] for key, path in paths.items()}

    def _collect(
        self, pytest_root: PytestRoot, paths: Sequence[str], options: Sequence[str]
    ) -> collecting.Collection:
        suite = self.suite(pytest_root)
        collection = collecting.collect(self.launcher, suite, paths, self._run(), options)
        if (transcript := collection.transcript) and transcript.interpreter:
            self.environments[pytest_root] = transcript.run.environment
            self.interpreter = transcript.interpreter
        return collection


def _exists(pytest_root: PytestRoot, path: str) -> bool:
    """Whether pytest can be given the path. It would take some for a flag, or a file of flags."""
    try:
        return not path.startswith(("-", "@")) and (pytest_root.root / path).exists()
    except OSError:
        return False
