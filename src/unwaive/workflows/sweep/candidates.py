"""Which waivers a sweep considers, and which tests stand behind each."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from unwaive.errors import UnwaiveError
from unwaive.files import shown
from unwaive.lists import ids
from unwaive.lists.document import WaiverList
from unwaive.lists.match import Matcher, Rules
from unwaive.lists.waiver import Waiver
from unwaive.presets.general import Layer
from unwaive.project import Project
from unwaive.runners import harness
from unwaive.words import did_you_mean

Collector = Callable[[Layer, Sequence[str], Sequence[str]], harness.Collection]


def chosen(project: Project, waivers: WaiverList, tests: Sequence[str], bug: str | None = None) -> list[Waiver]:
    found: set[Waiver] = set()
    for test in tests:
        if not (lines := project.overlapping(waivers, test)):
            advice = did_you_mean(test, (waiver.test for waiver in waivers.waivers)) or "; see `unwaive list`"
            raise UnwaiveError(f"no line of {shown(waivers.path)} waives {test}{advice}")
        found.update(lines)
    lines = [w for w in waivers.waivers if (w in found or not tests) and (not bug or project.cites(w, bug))]
    if bug and not lines:
        raise UnwaiveError(f"no such line of {shown(waivers.path)} cites {bug}; `unwaive list` shows the bugs")
    return lines


def pin_of(project: Project, waiver: Waiver, asked_by_name: bool) -> str | None:
    if waiver.kept:
        return "pinned by `# keep`"
    for pattern in project.settings.sweep.keep_reasons:
        if pattern.search(waiver.reason or "") is not None:
            return f"pinned: its reason matches {pattern.text!r} in `keep_reasons`"
    if project.preset.pins_unlinked and not waiver.bugs and not asked_by_name:
        return "pinned: it cites no bug; name the test to sweep it"
    return None


class Expansion:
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
        groups: dict[tuple[Layer, tuple[str, ...]], list[str]] = defaultdict(list)
        for name in names:
            groups[project.layer_of(name), project.preset.selection(name).arguments or ()].append(name)
        for (layer, arguments), group in groups.items():
            selections = [project.preset.selection(name) for name in group]
            wanted = (users.get(name, selection.paths) for name, selection in zip(group, selections, strict=True))
            paths = [path for each in wanted for path in each if _exists(layer, path)]
            if not paths:
                continue
            collection = collect(layer, paths, arguments)
            self.collections.append(collection)
            if arguments:
                self.cases |= {name: [*collection.tests, *collection.troubles] for name in group}
                self.found_in |= dict.fromkeys(self.cases[group[0]], collection)
            else:
                self._distribute(collection, group, selections[0].rules, layer)

    def _distribute(self, collection: harness.Collection, names: list[str], rules: Rules, layer: Layer) -> None:
        matcher = Matcher((Waiver(0, name, None, "SKIP") for name in names), rules)
        for test in dict.fromkeys([*collection.tests, *collection.deselected, *collection.troubles]):
            self.found_in[test] = collection
            for waiver in matcher.covering(test):
                self.cases[waiver.test].append(test)
        for name in names:
            if name in self._users:  # A file that could not be imported may hold more of its tests.
                unread = [path for path in self._users[name] if collection.trouble_of(path)]
                self.cases[name] = list(dict.fromkeys([*collection.marked.get(name, ()), *unread]))
                self.found_in |= dict.fromkeys(unread, collection)
                continue
            # Where collection failed, the name stands in for whatever it would have covered.
            test = rules.canonical(name)
            if not self.cases[name] and collection.trouble_of(test) and _exists(layer, ids.path_of(test)):
                self.cases[name].append(test)
                self.found_in[test] = collection


def _exists(layer: Layer, path: str) -> bool:
    try:
        return not path.startswith(("-", "@")) and (layer.root / path).exists()
    except OSError:
        return False
