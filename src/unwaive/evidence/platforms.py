"""The platforms on which a waiver needs proof."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Waiver
from unwaive.matrix.platforms import UNNAMED, Platform, is_trait_scope, traits_in
from unwaive.matrix.table import gaps_of
from unwaive.project.project import Project
from unwaive.util.words import join_truncated

_GUEST = "this machine is none of the platforms; sweep on those"
_IN_NO_LIST = (
    "no stage or QA list runs it, so its platforms are not known; list it, or use `unwaive remove`"
)


@dataclass(frozen=True)
class RequiredPlatforms:
    """Where a waiver needs proof, and what that proof cannot achieve."""

    platforms: tuple[str, ...]
    keep_reason: str = ""  # why the line must stay even if all of these prove it
    no_split_reason: str = ""  # why it may be removed, but not split by platform
    gaps: tuple[str, ...] = ()  # why the test may run on more platforms than these

    @property
    def unknown_reason(self) -> str:
        return "; ".join(self.gaps)


class _Running(NamedTuple):
    """The platforms that run a test, by name."""

    platforms: dict[str, Platform]
    gaps: tuple[str, ...] = ()


@dataclass(frozen=True)
class PlatformResolver:
    """Works out the required platforms from a waiver's scope, the settings and the matrix."""

    project: Project
    waivers: Waivers
    machine: Platform

    def required_platforms(self, waiver: Waiver) -> RequiredPlatforms:
        # Without test lists, every test runs on the same platforms.
        name = waiver.enclosing_id if self.project.matrix.is_declared else ""
        return self._required(name, waiver.scope)

    @cached_property
    def _required(self) -> Callable[[str, str | None], RequiredPlatforms]:
        return cache(self._find_required)

    def _find_required(self, name: str, scope: str | None) -> RequiredPlatforms:
        known = self.project.platforms
        if scope and (scope in known.declared or not is_trait_scope(scope)):
            return RequiredPlatforms((known.resolve(scope).name,))
        running = self._running(name)
        if scope:
            return self._for_trait_scope(scope, running)
        return RequiredPlatforms(
            tuple(running.platforms) or (self.machine.name,),
            keep_reason=self.keep_reason(None),
            gaps=running.gaps,
        )

    def is_needed(self, test: str, platform: str) -> bool:
        """False for one of a waiver's tests that the matrix runs only elsewhere."""
        if not self.project.matrix.is_declared:
            return True
        placements = self.project.matrix.placements(test)
        platforms = {name for placement in placements for name in placement.platforms}
        may_run_anywhere = not platforms or any(placement.group.gap for placement in placements)
        return may_run_anywhere or platform in platforms

    @property
    def is_declared(self) -> bool:
        """Whether the project says where its tests run."""
        return bool(self.project.platforms.declared) or self.project.matrix.is_declared

    def _for_trait_scope(self, scope: str, running: _Running) -> RequiredPlatforms:
        """For a scope such as `sm90`, which describes machines instead of naming one."""
        if not self.is_declared and not self.machine.in_scope(scope):
            return RequiredPlatforms((scope,))
        in_scope = {name: platform.in_scope(scope) for name, platform in running.platforms.items()}
        covered = tuple(name for name, answer in in_scope.items() if answer is not False)
        unsure = [name for name, answer in in_scope.items() if answer is None]
        no_split_reason = ""
        if unsure:
            keys = " and ".join(f"`{kind}`" for kind in traits_in(scope))
            no_split_reason = (
                f"it is not known whether {scope} covers {join_truncated(unsure)}; "
                f"set {keys} under [platform.{unsure[0]}]"
            )
        return RequiredPlatforms(
            covered or (scope,), self.keep_reason(scope), no_split_reason, running.gaps
        )

    def _running(self, name: str) -> _Running:
        if self.project.matrix.is_declared:
            return self._running_by_matrix(name)
        platforms = dict(self.project.platforms.declared)
        if self.machine.name != UNNAMED or self.machine.is_guest or not platforms:
            platforms[self.machine.name] = self.machine
        return _Running(platforms)

    def _running_by_matrix(self, name: str) -> _Running:
        placements = self.project.matrix.waived_by(name)
        names = [platform for placement in placements for platform in placement.platforms]
        gaps = gaps_of([placement.group for placement in placements])
        if not (names or gaps):
            gaps = [_IN_NO_LIST]
        if gaps and self.machine.name != UNNAMED:
            names.append(self.machine.name)
        return _Running({name: self.platform_named(name) for name in names}, tuple(gaps))

    def platform_named(self, name: str) -> Platform:
        return self.machine if name == self.machine.name else self.project.platforms.resolve(name)

    def keep_reason(self, scope: str | None) -> str:
        """Where no platforms are declared: the signs that this machine is not the only one."""
        if self.machine.is_guest:
            return _GUEST
        if self.is_declared:
            return ""
        for source, names in self._other_platforms.items():
            if others := [name for name in names if _may_lie_within(name, scope)]:
                return (
                    f"{source} show other platforms ({join_truncated(others)}); "
                    "declare `platforms` first"
                )
        return ""

    @cached_property
    def _other_platforms(self) -> dict[str, list[str]]:
        """Their names, by what shows them.

        Any scope counts, even this machine's: a line is scoped because there are others.
        """
        from unwaive.matrix.actions import ci_platforms
        from unwaive.matrix.nox import nox_platforms
        from unwaive.matrix.tox import tox_platforms

        scopes = [waiver.scope for waiver in self.waivers.listed if waiver.scope]
        root = self.project.root
        in_list_or_ci = list(dict.fromkeys([*scopes, *ci_platforms(root)]))
        return {
            "the list's scopes or the CI matrix": in_list_or_ci,
            "tox's environments": tox_platforms(root, self.project.tree),
            "nox's sessions": nox_platforms(root, self.project.tree),
        }


def _may_lie_within(name: str, scope: str | None) -> bool:
    if scope is None:
        return True
    return name != scope and Platform(name, traits_in(name)).in_scope(scope) is not False
