"""The tests that stand behind each name, from real collections."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from unwaive import ids
from unwaive.lists.match import Matcher, Rules
from unwaive.lists.waiver import Waiver
from unwaive.presets.general import PytestRoot
from unwaive.project.project import Project
from unwaive.pytest_driver import harness

Collector = Callable[[PytestRoot, Sequence[str], Sequence[str]], harness.Collection]


class CollectedTests:
    """The tests behind each name on this machine, from real collections."""

    def __init__(
        self,
        project: Project,
        names: Collection[str],
        collect: Collector,
        users: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        """`users` gives, for each mark among the names, the files in which it may show."""
        self._users = users = users or {}
        self.cases: dict[str, list[str]] = {name: [] for name in names}
        # Every test in the files that were collected, and the collection that it is in.
        self.found_in: dict[str, harness.Collection] = {}
        self.collections: list[harness.Collection] = []
        groups: dict[tuple[PytestRoot, tuple[str, ...]], list[str]] = defaultdict(list)
        for name in names:
            groups[
                project.tests.pytest_root_of(name), project.tests.query_for(name).arguments or ()
            ].append(name)
        for (pytest_root, arguments), group in groups.items():
            selections = [project.tests.query_for(name) for name in group]
            wanted = (
                users.get(name, selection.paths)
                for name, selection in zip(group, selections, strict=True)
            )
            paths = [path for each in wanted for path in each if _exists(pytest_root, path)]
            if not paths:
                continue
            collection = collect(pytest_root, paths, arguments)
            self.collections.append(collection)
            if arguments:
                self.cases |= {name: [*collection.tests, *collection.problems] for name in group}
                self.found_in |= dict.fromkeys(self.cases[group[0]], collection)
            else:
                self._distribute(collection, group, selections[0].rules, pytest_root)

    def _distribute(
        self,
        collection: harness.Collection,
        names: list[str],
        rules: Rules,
        pytest_root: PytestRoot,
    ) -> None:
        matcher = Matcher((Waiver.skipping(name) for name in names), rules)
        for test in dict.fromkeys(
            [*collection.tests, *collection.deselected, *collection.problems]
        ):
            self.found_in[test] = collection
            for waiver in matcher.covering(test):
                self.cases[waiver.test].append(test)
        for name in names:
            if name in self._users:  # A file that could not be imported may hold more of its tests.
                unread = [path for path in self._users[name] if collection.problem_of(path)]
                self.cases[name] = list(dict.fromkeys([*collection.marked.get(name, ()), *unread]))
                self.found_in |= dict.fromkeys(unread, collection)
                continue
            # Where collection failed, the name stands in for whatever it would have covered.
            test = rules.canonical(name)
            if (
                not self.cases[name]
                and collection.problem_of(test)
                and _exists(pytest_root, ids.path_of(test))
            ):
                self.cases[name].append(test)
                self.found_in[test] = collection


def _exists(pytest_root: PytestRoot, path: str) -> bool:
    try:
        return not path.startswith(("-", "@")) and (pytest_root.root / path).exists()
    except OSError:
        return False
