"""What runs where."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from unwaive import ids
from unwaive.ci_conventions import NARROWED_STAGE_SUFFIX
from unwaive.lists.match import Matcher, PytestQuery, Rules
from unwaive.lists.waiver import Marker, Waiver
from unwaive.matrix import filters
from unwaive.matrix.platforms import Platform, Platforms
from unwaive.matrix.stages import Stage, Unread, fits
from unwaive.matrix.testlists import EVERYTHING, Block, Entry, TestList
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import did_you_mean


@dataclass(eq=False)
class AssignedBlock:
    """A block, and who runs it."""

    block: Block
    stages: list[Stage] = field(default_factory=list)
    is_qa: bool = False
    qa_platforms: list[str] = field(default_factory=list)
    gap: str = ""  # why it may also run elsewhere, and the setting that would tell


class Placement(NamedTuple):
    """An entry that runs a test, or a part of what a wider name stands for."""

    subject: str
    entry: Entry
    group: AssignedBlock
    stages: list[Stage]
    qa_platforms: list[str]
    is_sure: bool = True  # False where a -k or -m filter may leave it out

    @property
    def platforms(self) -> list[str]:
        return list(dict.fromkeys([*(stage.platform for stage in self.stages), *self.qa_platforms]))


@dataclass
class Matrix:
    stages: list[Stage]
    lists: list[TestList]
    groups: list[AssignedBlock]
    platforms: Platforms
    rules: Rules
    selection: Callable[[str], PytestQuery]
    source_of: Callable[[str], str | None]
    read_durations: Callable[[], Mapping[str, float]]
    is_declared: bool = True  # False if each platform is simply taken to run every test

    unread_tables: Sequence[Unread] = ()

    @cached_property
    def unread(self) -> list[Unread]:
        """Every table and list that could not be read. Any test may run there."""
        return [*self.unread_tables, *(each for listed in self.lists for each in listed.unread)]

    def why_incomplete(self, stage: Stage) -> str:
        """Why not all of the stage's entries are known, if so."""
        own_paths = {group.block.path for group in self._groups_of[stage.name]}
        for listed in self.lists:
            # A stage that has no block may have its context in any list that has none.
            may_be_own = listed.path in own_paths or not (own_paths or listed.blocks)
            is_named = listed.path.stem == stage.source or listed.path.match(stage.source or ".?")
            if listed.unread and (may_be_own or is_named):
                return str(listed.unread[0])
        return ""

    @cached_property
    def families(self) -> dict[str, list[Stage]]:
        found = defaultdict(list)
        for stage in self.stages:
            found[stage.family].append(stage)
        return dict(found)

    @cached_property
    def platform_names(self) -> list[str]:
        of_qa = (platform for group in self.groups for platform in group.qa_platforms)
        return list(dict.fromkeys([*(stage.platform for stage in self.stages), *of_qa]))

    def named(self, pattern: str) -> list[Stage]:
        """By a stage's name, a family's name, or a pattern."""
        found = [
            stage
            for stage in self.stages
            if fits(pattern.removesuffix(NARROWED_STAGE_SUFFIX), stage.name)
        ]
        if not (found or pattern in self.families):
            advice = (
                did_you_mean(pattern, [stage.name for stage in self.stages])
                or "; `unwaive stages` lists them"
            )
            raise UnwaiveError(f"there is no stage {pattern}{advice}")
        return found or self.families[pattern]

    def platform_of(self, stage: Stage) -> Platform:
        return replace(self.platforms.resolve(stage.platform), stage=stage.name)

    def entries_of(self, stage: Stage) -> list[Placement]:
        """All shards of a family share them."""
        placed = (
            self._placed(e.test, e, group)
            for group in self._groups_of[stage.name]
            for e in group.block.entries
        )
        return [
            placement
            for placement in placed
            if not placement.entry.scope or stage in placement.stages
        ]

    def everything(self) -> Iterator[Placement]:
        return (
            self._placed(entry.test, entry, group)
            for group in self.groups
            for entry in group.block.entries
        )

    def containing(self, words: str) -> list[Placement]:
        wanted = words.lower().split()
        return [
            self._placed(entry.test, entry, group)
            for group in self.groups
            for entry in group.block.entries
            if all(word in entry.test.lower() for word in wanted)
        ]

    def placements(self, name: str) -> list[Placement]:
        """The entries that run this test, or any test within it.

        What could not be read stands among them as a placement with a gap, so that no caller
        takes it for "nowhere".
        """
        return [*self.known_placements(name), *self._unread_placements(name)]

    def _unread_placements(self, name: str) -> list[Placement]:
        placements = []
        for unread in self.unread[:1]:
            block = Block(unread.path, unread.line, None, [], [])
            group = AssignedBlock(block, gap=str(unread))
            placements.append(Placement(name, Entry(name), group, [], [], is_sure=False))
        return placements

    def known_placements(self, name: str) -> list[Placement]:
        """The entries that could be read, and run this test or any test within it."""
        name = self.rules.canonical(name)
        places = self._places(name)
        keys = [(place, True) for place in places]
        keys += [
            (wider, False) for place in places for wider in (*ids.enclosing(place)[1:], EVERYTHING)
        ]
        found = []
        for entry, group in dict.fromkeys(
            pair for key in keys for pair in self._index.get(key, ())
        ):
            listed = self.rules.canonical(entry.test)
            if ids.contains(name, listed) or name in self.selection(listed).paths:
                if name == listed or self._runs(listed, name) is not False:
                    found.append(self._placed(listed, entry, group))
            elif (verdict := self._runs(listed, name)) is not False:
                found.append(self._placed(name, entry, group)._replace(is_sure=bool(verdict)))
        return found

    def waived_by(self, name: str) -> list[Placement]:
        """The entries on which a waiver of this name has an effect."""
        found = self.placements(name)
        if self.rules.covers_parts(name):
            return found
        return [
            each
            for each in found
            if self.rules.canonical(each.entry.test) == self.rules.canonical(name)
        ]

    def waiver_of(
        self, placement: Placement, matcher: Matcher, in_scope: Callable[[str], bool | None]
    ) -> Waiver | None:
        """The line that switches the whole entry off, or else its subject."""
        return matcher.deciding(placement.entry.test, in_scope) or matcher.deciding(
            placement.subject, in_scope
        )

    def recorded_seconds(self, name: str) -> float | None:
        exact, summed = self._durations
        return exact.get(self.rules.canonical(name), summed.get(name))

    def seconds_of(self, entries: Sequence[Placement]) -> list[float] | None:
        """As pytest-split has it, an entry with no record takes the mean. None if there is no record at all."""
        taken = [self.recorded_seconds(placement.entry.test) for placement in entries]
        known = [seconds for seconds in taken if seconds is not None] or list(
            self._durations[0].values()
        )
        mean = sum(known) / len(known) if known else 0
        return [mean if seconds is None else seconds for seconds in taken] if known else None

    def _runs(self, listed: str, name: str) -> bool | None:
        if listed == EVERYTHING:
            return True
        if ids.has_arguments(name):
            return False
        regexp = ids.regexp_of(name)
        if regexp or ids.regexp_of(listed):
            pattern, other = (name, listed) if regexp else (listed, name)
            if Matcher([Waiver.skipping(pattern)], self.rules).covering(other):
                return True
        selection = self.selection(listed)
        if selection.arguments is not None:
            return filters.selects(selection.arguments, name, lambda: self.source_of(name))
        return ids.contains(name, listed) or (
            self.rules.may_be_group(listed) and ids.contains(listed, name)
        )

    def _places(self, name: str) -> Sequence[str]:
        """A command line or a pattern is filed under its paths."""
        return (
            self.selection(name).paths
            if ids.has_arguments(name) or ids.regexp_of(name)
            else (name,)
        )

    def _placed(self, subject: str, entry: Entry, group: AssignedBlock) -> Placement:
        if entry.marker == Marker.SKIP:
            return Placement(subject, entry, group, [], [])
        if not (scope := entry.scope):
            return Placement(subject, entry, group, group.stages, group.qa_platforms)
        stages = [
            stage for stage in group.stages if self.platform_of(stage).in_scope(scope) is not False
        ]
        qa = [
            name
            for name in group.qa_platforms
            if self.platforms.resolve(name).in_scope(scope) is not False
        ]
        return Placement(subject, entry, group, stages, qa)

    @cached_property
    def _groups_of(self) -> dict[str, list[AssignedBlock]]:
        found = defaultdict(list)
        for group in self.groups:
            for stage in group.stages:
                found[stage.name].append(group)
        return found

    @cached_property
    def _index(self) -> dict[tuple[str, bool], list[tuple[Entry, AssignedBlock]]]:
        """By a name and True: the entries at or below it. By a name and False: those at it."""
        by_name = defaultdict(list)
        for group in self.groups:
            for entry in group.block.entries:
                by_name[entry.test].append((entry, group))
        index: dict[tuple[str, bool], list[tuple[Entry, AssignedBlock]]] = defaultdict(list)
        for name, pairs in by_name.items():
            for place in self._places(self.rules.canonical(name)):
                index[place, False] += pairs
                for above in ids.enclosing(place):
                    index[above, True] += pairs
        return index

    @cached_property
    def _durations(self) -> tuple[dict[str, float], dict[str, float]]:
        recorded = self.read_durations()
        summed: dict[str, float] = defaultdict(float)
        for test, seconds in recorded.items():
            for name in (*ids.enclosing(test), EVERYTHING):
                summed[name] += seconds
        return {self.rules.canonical(test): seconds for test, seconds in recorded.items()}, summed
