"""Whether a plan's names take in a test."""

from collections.abc import Iterable

from unwaive import ids
from unwaive.lists.match import Matcher, Rules
from unwaive.lists.waiver import Waiver
from unwaive.matrix.testlists import EVERYTHING
from unwaive.project.tests import ProjectTests


class Selection:
    """A folder, file, class or function takes in all its tests, whatever a waiver of it would."""

    def __init__(self, names: Iterable[str], tests: ProjectTests) -> None:
        self._tests = tests
        self._names = set(map(tests.rules.canonical, names))
        commands = [name for name in self._names if ids.has_arguments(name)]
        paths = [path for command in commands for path in tests.query_for(command).paths]
        self._matcher = Matcher(map(Waiver.skipping, [*self._names, *paths]), Rules())

    def runs(self, test: str) -> bool:
        test = self._tests.rules.canonical(test)
        return EVERYTHING in self._names or bool(self._matcher.covering(test))

    def runs_any_of(self, name: str) -> bool:
        """For what may be wider than a test, such as a file that could not be imported."""
        return self.runs(name) or any(ids.contains(name, other) for other in self._names)
