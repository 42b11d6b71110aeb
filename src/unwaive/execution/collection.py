"""The tests that stand behind each name, from real collections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from unwaive import ids
from unwaive.lists.match import Matcher, Rules
from unwaive.lists.waiver import Waiver
from unwaive.pytest_driver.collecting import Collection
from unwaive.pytest_driver.transcript import Mishap


@dataclass
class CollectedTests:
    """What pytest found on one machine, by the names that were asked for."""

    cases: dict[str, list[str]] = field(default_factory=dict)
    # Every test in the files that were collected, in order, and the collection that it is in.
    # What could not be collected stands in for its tests.
    found_in: dict[str, Collection] = field(default_factory=dict)
    collections: list[Collection] = field(default_factory=list)
    with_changing_ids: set[str] = field(default_factory=set)  # functions

    @property
    def runnable(self) -> dict[str, None]:
        """Every test that pytest would run, in order."""
        return dict.fromkeys(test for each in self.collections for test in each.tests)

    @property
    def problems(self) -> dict[str, Mishap]:
        return {name: mishap for each in self.collections for name, mishap in each.problems.items()}

    @property
    def missing(self) -> list[str]:
        """The names for which nothing was found."""
        return [name for name, tests in self.cases.items() if not tests]

    def add_whole(self, collection: Collection, names: Sequence[str]) -> None:
        """Each of the names is a pytest command line, and stands for all that it collected."""
        self.collections.append(collection)
        tests = [*collection.tests, *collection.problems]
        self.found_in |= dict.fromkeys(tests, collection)
        self.cases |= {name: list(tests) for name in names}

    def add_matching(self, collection: Collection, names: Sequence[str], rules: Rules) -> None:
        """Each of the names stands for the tests that it covers."""
        self.collections.append(collection)
        matcher = Matcher(map(Waiver.skipping, names), rules)
        for test in dict.fromkeys(
            [*collection.tests, *collection.deselected, *collection.problems]
        ):
            self.found_in[test] = collection
            for waiver in matcher.covering(test):
                self.cases[waiver.test].append(test)

    def add_marked(self, collection: Collection, files: Mapping[str, Sequence[str]]) -> None:
        """`files` gives, by each mark's lookup key, the files in which it may show."""
        for key, paths in files.items():
            # A file that could not be imported may hold more of its tests.
            unread = [path for path in paths if collection.problem_of(path)]
            self.cases[key] = list(dict.fromkeys([*collection.marked.get(key, ()), *unread]))
            self.found_in |= dict.fromkeys(unread, collection)

    def drop_changing_ids(self, again: "CollectedTests") -> None:
        """Puts its function in the place of each case that a second collection did not repeat."""
        for name, tests in again.cases.items():
            changing = set(self.cases[name]) ^ set(tests)
            functions = sorted({ids.split(test).function for test in changing})
            lasting = [test for test in self.cases[name] if test not in changing]
            self.cases[name] = [*lasting, *functions]
            self.with_changing_ids.update(functions)

    def add_stand_in(self, collection: Collection, name: str, test: str) -> None:
        """Where collection failed, a name stands in for whatever it would have covered."""
        if not self.cases[name] and collection.problem_of(test):
            self.cases[name].append(test)
            self.found_in[test] = collection
