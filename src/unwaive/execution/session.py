"""Runs named tests of some checkout on one platform, and hands back the outcomes without storing them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unwaive.execution import launchers
from unwaive.execution.collection import CollectedTests
from unwaive.matrix.testlists import EVERYTHING
from unwaive.presets.general import PytestRoot
from unwaive.project.project import Project
from unwaive.pytest_driver import harness
from unwaive.pytest_driver.launch import Launcher, Suite
from unwaive.results.outcome import Outcome, Revision, Run


@dataclass
class Session:
    project: Project
    launcher: Launcher
    platform: str
    arguments: Sequence[str] = ()
    packages: Path | None = None  # a folder whose packages come before the installed ones
    revision: Revision = Revision("", "")
    missing: Sequence[str] = ()  # the names that `cases` last found nothing for

    def cases(self, names: Collection[str]) -> tuple[list[str], list[Outcome]]:
        """The tests behind the names, and those of them that cannot even be collected."""
        run = Run("", self.platform, self.revision, "")

        def collect(
            pytest_root: PytestRoot, paths: Sequence[str], options: Sequence[str]
        ) -> harness.Collection:
            return harness.collect(self.launcher, self._suite(pytest_root), paths, run, options)

        if EVERYTHING in names:
            whole = collect(
                PytestRoot(self.project.test_root), [EVERYTHING], ["-q"]
            )  # pytest's own choice of paths
            found = dict.fromkeys([*whole.tests, *whole.problems], whole)
        else:
            expansion = CollectedTests(self.project, names, collect)
            self.missing = [name for name in names if not expansion.cases[name]]
            found = {
                test: expansion.found_in[test] for name in names for test in expansion.cases[name]
            }
        runnable = {
            test
            for each in {id(each): each for each in found.values()}.values()
            for test in each.tests
        }
        problems = {
            test: each.problem_of(test) for test, each in found.items() if test not in runnable
        }
        broken = [
            Outcome(test, why.status, run, 0, detail=why.detail)
            for test, why in problems.items()
            if why
        ]
        return [test for test in found if test in runnable], broken

    def once(self, tests: Sequence[str]) -> list[Outcome]:
        outcomes: list[Outcome] = []
        run = Run("", self.platform, self.revision, "")
        for pytest_root in dict.fromkeys(map(self.project.tests.pytest_root_of, tests)):
            group = [
                test for test in tests if self.project.tests.pytest_root_of(test) == pytest_root
            ]
            harness.run_once(self.launcher, self._suite(pytest_root), group, run, outcomes.extend)
        signatures = self.project.settings.results.signatures
        return [outcome.excused(signatures) for outcome in outcomes]

    def _suite(self, pytest_root: PytestRoot) -> Suite:
        suite = launchers.suite_for(self.project, pytest_root, self.platform, self.arguments)
        if not self.packages:
            return suite
        quiet = ("-p", "no:cacheprovider", *suite.arguments)
        return replace(
            suite,
            pythonpath=(self.packages, *suite.pythonpath),
            arguments=quiet,
            changes_quickly=True,
        )
