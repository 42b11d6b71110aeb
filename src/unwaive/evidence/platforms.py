"""The platforms on which a waiver needs proof."""

from dataclasses import dataclass
from functools import cached_property

from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Waiver
from unwaive.matrix.platforms import UNNAMED, Platform, is_trait_scope, traits_in
from unwaive.project.project import Project
from unwaive.util.words import join_truncated


@dataclass(frozen=True)
class RequiredPlatforms:
    platforms: tuple[str, ...]
    keep_reason: str = ""  # why the line must stay even if all of these prove it
    no_split_reason: str = ""  # why it may be removed, but not split by platform
    unknown_reason: str = ""  # why the test may run on more platforms than these


@dataclass(frozen=True)
class PlatformResolver:
    project: Project
    waivers: Waivers
    machine: Platform

    def required_platforms(self, waiver: Waiver) -> RequiredPlatforms:
        fleet, scope = self.project.platforms, waiver.scope
        if scope and (scope in fleet.declared or not is_trait_scope(scope)):
            return RequiredPlatforms((fleet.resolve(scope).name,))
        platforms, gap = self._running(waiver.enclosing_id)
        answers = {
            name: platform.in_scope(scope) if scope else True
            for name, platform in platforms.items()
        }
        covered = tuple(name for name, answer in answers.items() if answer is not False)
        unsure = [name for name, answer in answers.items() if answer is None]
        if scope and not self._is_declared and not answers[self.machine.name]:
            return RequiredPlatforms((scope,))
        no_split_reason = ""
        if scope and unsure:
            keys = " and ".join(f"`{kind}`" for kind in traits_in(scope))
            no_split_reason = f"it is not known whether {scope} covers {join_truncated(unsure)}; set {keys} under [platform.{unsure[0]}]"
        return RequiredPlatforms(
            covered or (scope or self.machine.name,), self._hold(scope), no_split_reason, gap
        )

    def is_needed(self, test: str, platform: str) -> bool:
        """False for one of a waiver's tests that the matrix runs only elsewhere."""
        if not self.project.matrix.is_declared:
            return True
        placements = self.project.matrix.placements(test)
        platforms = {name for placement in placements for name in placement.platforms}
        return (
            not platforms
            or platform in platforms
            or any(placement.group.gap for placement in placements)
        )

    @property
    def _is_declared(self) -> bool:
        return bool(self.project.platforms.declared) or self.project.matrix.is_declared

    def _running(self, name: str) -> tuple[dict[str, Platform], str]:
        """The platforms that run the test, and why there may be more."""
        matrix, here = self.project.matrix, {self.machine.name: self.machine}
        if not matrix.is_declared:
            declared = self.project.platforms.declared
            return declared | (here if self.machine.name != UNNAMED or not declared else {}), ""
        placements = matrix.waived_by(name)
        names = [platform for placement in placements for platform in placement.platforms]
        gaps = list(
            dict.fromkeys(placement.group.gap for placement in placements if placement.group.gap)
        )
        if not (names or gaps):
            gaps = [
                "no stage or QA list runs it, so its platforms are not known; list it, or use `unwaive remove`"
            ]
        names += [self.machine.name] * bool(gaps and self.machine.name != UNNAMED)
        return {
            name: here.get(name) or self.project.platforms.resolve(name) for name in names
        }, "; ".join(gaps)

    def _hold(self, scope: str | None) -> str:
        if self._is_declared:
            return ""
        others = [
            name
            for name in self._other_platforms
            if scope is None
            or (name != scope and Platform(name, traits_in(name)).in_scope(scope) is not False)
        ]
        if not others:
            return ""
        return f"the list's scopes or the CI matrix show other platforms ({join_truncated(others)}); declare `platforms` first"

    @cached_property
    def _other_platforms(self) -> list[str]:
        """Any scope counts, even this machine's: a line is scoped because there is somewhere else."""
        from unwaive.matrix.actions import ci_platforms

        scopes = [waiver.scope for waiver in self.waivers.list_file.waivers if waiver.scope]
        return list(dict.fromkeys([*scopes, *ci_platforms(self.project.root)]))
