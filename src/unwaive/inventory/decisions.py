"""Compares which line decides for each name on each platform, before and after a change.

That finds the tests that start running though their own line is untouched.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from unwaive.inventory.reach import ELSEWHERE, reach_of
from unwaive.inventory.versions import Version
from unwaive.lists.waiver import Marker, Waiver
from unwaive.matrix.platforms import Platform, is_trait_scope, traits_in


class Start(NamedTuple):
    """A name whose tests start running on a platform, or may no longer fail there."""

    test: str
    platform: str
    old: Waiver  # the line that decided
    new: Waiver | None  # the XFAIL that decides now


class _Place(NamedTuple):
    """Where tests run now, and what the same machines may have been called before."""

    now: Platform
    formerly: list[Platform]
    is_added: bool = False  # if so, `formerly` has all the platforms that there were


@dataclass
class Decisions:
    """What the plugin does under two versions."""

    before: Version
    after: Version

    def starts(self) -> Iterator[Start]:
        """Every start, with the wider names first."""
        canonical = self.after.project.tests.rules.canonical
        entries = [*self.before.waivers.entries, *self.after.waivers.entries]
        names = dict.fromkeys(canonical(entry.test) for entry in entries)
        for name in sorted(filter(self._may_start, names), key=len):
            for place in self._places(name):
                old = self._old_line(name, place)
                new = self._new_line(name, place.now)
                if old and not new:
                    yield Start(name, place.now.name, old, None)
                elif old and new and old.marker is Marker.SKIP and new.marker is Marker.XFAIL:
                    yield Start(name, place.now.name, old, new)

    @cached_property
    def renamed(self) -> dict[str, list[str]]:
        """For each platform that is new, the ones that it may stand for, which are gone."""
        old = self.before.project.platforms.declared
        new = self.after.project.platforms.declared
        gone = [name for name in old if name not in new]
        arrived = [name for name in new if name not in old] if old else []
        if len(gone) == len(arrived):
            return {name: [former] for name, former in zip(arrived, gone, strict=True)}
        return dict.fromkeys(arrived, gone)

    def is_renamed(self, platform: str) -> bool:
        """Whether the platform is gone, and another has taken its place."""
        return any(platform in formers for formers in self.renamed.values())

    def _may_start(self, name: str) -> bool:
        """False if the name had no line, or the same lines cover it in the same surroundings."""
        old = self.before.waivers.list_matcher.covering(name)
        if not old:
            return False
        if self._surroundings_differ or self._lost_stages(old):
            return True
        new = self.after.waivers.list_matcher.covering(name)
        return list(map(_meaning, old)) != list(map(_meaning, new))

    @cached_property
    def _surroundings_differ(self) -> bool:
        return self.before.project.settings != self.after.project.settings

    def _old_line(self, name: str, place: _Place) -> Waiver | None:
        """On a platform that is added, a test counts as waived if it was so on all the others."""
        lines = [self.before.deciding(name, platform) for platform in place.formerly]
        if place.is_added and not all(lines):
            return None
        return next(filter(None, lines), None)

    def _new_line(self, name: str, platform: Platform) -> Waiver | None:
        was_group = "::" not in name and self.before.project.tests.rules.may_be_group(name)
        if was_group and not self.after.project.tests.rules.may_be_group(name):
            return None
        return self.after.deciding(name, platform)

    def _places(self, name: str) -> Iterator[_Place]:
        """Where the name's tests run, told apart as finely as the scopes of its lines do."""
        old_lines = self.before.waivers.list_matcher.covering(name)
        lines = [*old_lines, *self.after.waivers.list_matcher.covering(name)]
        for scope in dict.fromkeys([None, *(line.scope for line in lines)]):
            # A machine whose traits are not declared may turn out to have these.
            traits = traits_in(scope) if scope and is_trait_scope(scope) else {}
            for platform in reach_of(self.after.project, Waiver.skipping(name, scope)).platforms:
                if not self.is_renamed(platform.name):
                    place = self._place_of(platform)
                    formerly = [former.with_traits(traits) for former in place.formerly]
                    yield _Place(platform.with_traits(traits), formerly, place.is_added)
        yield from self._renamed_stages(name, self._lost_stages(old_lines))

    def _place_of(self, platform: Platform) -> _Place:
        old = self.before.project.platforms
        declared = list(old.declared.values())
        if platform == ELSEWHERE and not self.after.project.platforms.declared:
            # The plugin recognised these by their declarations, and needed no flag.
            known = [former for former in declared if former.gpu or former.traits]
            return _Place(platform, [ELSEWHERE, *(declared if len(declared) == 1 else known)])
        if platform.name not in self.renamed:
            return _Place(platform, [old.resolve(platform.stage or platform.name)])
        if formers := self.renamed[platform.name]:
            return _Place(platform, list(map(old.resolve, formers)))
        return _Place(platform, declared, is_added=True)

    def _lost_stages(self, lines: list[Waiver]) -> list[Platform]:
        """The stages that these old lines name, and that this change does away with."""
        resolve = self.before.project.platforms.resolve
        stages = [resolve(line.scope) for line in lines if line.scope]
        missing = [stage for stage in stages if stage.stage and stage.stage not in self._new_stages]
        return [stage for stage in missing if stage.stage in self._old_stages]

    def _renamed_stages(self, name: str, lost: list[Platform]) -> Iterator[_Place]:
        """The new stages that run the name on the platform of a lost one."""
        if not lost:
            return
        matrix = self.after.project.matrix
        for placement in matrix.waived_by(name):
            for stage in placement.stages:
                formerly = [former for former in lost if former.name == stage.platform]
                if formerly and stage.name not in self._old_stages:
                    yield _Place(matrix.platform_of(stage), formerly)

    @cached_property
    def _old_stages(self) -> set[str]:
        return {stage.name for stage in self.before.project.matrix.stages}

    @cached_property
    def _new_stages(self) -> set[str]:
        return {stage.name for stage in self.after.project.matrix.stages}


def _meaning(line: Waiver) -> tuple[str | None, Marker | None]:
    return line.scope, line.marker
