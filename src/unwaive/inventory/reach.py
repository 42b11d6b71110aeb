"""The platforms on which a line makes a difference."""

from typing import NamedTuple

from unwaive.lists.waiver import Waiver
from unwaive.matrix.platforms import Platform, is_trait_scope
from unwaive.project.project import Project

# Stands for all the platforms that no scope names, where it is not known which there are.
ELSEWHERE = Platform("")


class Reach(NamedTuple):
    """The platforms on which a line applies and its test runs."""

    platforms: list[Platform]
    is_unlisted: bool = False  # whether no test list has the test
    uncertain: frozenset[str] = frozenset()  # platforms where a -k or -m filter may leave it out


def reach_of(project: Project, waiver: Waiver) -> Reach:
    platforms = project.platforms
    scope = waiver.scope
    if project.matrix.is_declared:
        placements = project.matrix.waived_by(waiver.enclosing_id)
        if not any(placement.group.gap for placement in placements):
            names = [name for placement in placements for name in placement.platforms]
            sure = {name for each in placements if each.is_sure for name in each.platforms}
            uncertain = frozenset(names) - sure
            return Reach(_within_scope(project, names, scope), not placements, uncertain)
    elif platforms.declared and not (scope and _names_platform(project, scope)):
        return Reach(_within_scope(project, list(platforms.declared), scope), is_unlisted=True)
    # It is not known where the test runs, so the scope is all that there is to go by.
    return Reach([platforms.resolve(scope) if scope else ELSEWHERE])


def _names_platform(project: Project, scope: str) -> bool:
    """Whether the scope is one platform or stage, and not a trait that several may have."""
    return scope in project.platforms.declared or not is_trait_scope(scope)


def _within_scope(project: Project, names: list[str], scope: str | None) -> list[Platform]:
    """Those of the named platforms that may lie in the scope."""
    resolve = project.platforms.resolve
    if scope and _names_platform(project, scope):
        only = resolve(scope)
        return [only] if only.name in names else []
    platforms = [resolve(name) for name in dict.fromkeys(names)]
    if not scope:
        return platforms
    return [platform for platform in platforms if platform.in_scope(scope) is not False]
