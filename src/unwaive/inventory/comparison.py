"""Two versions of the list, and the tests that start or stop running between them."""

from pathlib import Path
from typing import NamedTuple

from unwaive.inventory.load import load_waivers
from unwaive.lists.changes import Change, ChangeKind, changes, parts_by_name
from unwaive.lists.document import ListFile
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Marker, Waiver
from unwaive.matrix.platforms import Platform, is_trait_scope
from unwaive.project.project import Project
from unwaive.util import files
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import join_truncated

# Stands for all the platforms that no scope names, where it is not known which there are.
_ELSEWHERE = Platform("")
_KINDS_WITH_EFFECT = (ChangeKind.REMOVED, ChangeKind.NARROWED, ChangeKind.ADDED, ChangeKind.WIDENED)
_MAX_PLATFORMS_SHOWN = 8


class Effect(NamedTuple):
    """Where a line makes a difference that the other version of the list does not make."""

    starts: bool  # or else stops
    platforms: list[str] | None  # None: everywhere but in the scopes of `others`
    others: list[Waiver]  # lines that cover the same test, on some of the platforms
    parts: list[Waiver]  # lines that cover some of its cases
    unlisted: bool = False  # whether no test list has the test

    @property
    def is_none(self) -> bool:
        return self.platforms == []


class ComparedChange(NamedTuple):
    """A change to the list, and its effect. One that only rewords a line has no `Effect`."""

    change: Change
    effect: Effect | None

    @property
    def outcome(self) -> str:
        """What comes of the change, as a phrase for people."""
        if not self.effect:
            return _describe_rewording(self.change)
        if self.effect.is_none:
            return _explain_no_effect(self.effect)
        return _describe_effect(self.effect, self.change.waiver)


def _describe_rewording(change: Change) -> str:
    def wording(waiver: Waiver) -> str:
        is_about_marker = change.kind is ChangeKind.MARKER_CHANGED
        words = waiver.marker if is_about_marker else waiver.reason or waiver.comment
        return words or "no reason"

    return f"{wording(change.old[0])} becomes {wording(change.new[0])}"


def _explain_no_effect(effect: Effect) -> str:
    if not effect.others:
        why = "no stage runs it" if effect.unlisted else "no stage runs it there"
    elif effect.starts:
        lines = join_truncated([f"line {other.line}" for other in effect.others])
        why = f"{lines} still covers it"
    else:
        why = "it was waived already"
    return f"enables nothing: {why}" if effect.starts else f"changes nothing: {why}"


def _describe_effect(effect: Effect, waiver: Waiver) -> str:
    if waiver.marker is Marker.SKIP:
        phrase = "starts running" if effect.starts else "stops running"
    else:
        phrase = "must pass" if effect.starts else "may fail"
    if effect.platforms:
        phrase += f" on {join_truncated(effect.platforms, _MAX_PLATFORMS_SHOWN)}"
    else:
        phrase += " everywhere"
        scopes = list(dict.fromkeys(str(other.scope) for other in effect.others))
        if scopes:
            phrase += f" but on {join_truncated(scopes)}"
    if effect.parts:
        phrase += f", except {join_truncated([part.name for part in effect.parts])}"
    return phrase


def read_versions(project: Project, old: str, new: str | None) -> tuple[Waivers, Waivers]:
    """Reads two versions, each named as a file, a revision, or REVISION:PATH.

    Without `new`, that one is the present.
    """
    old_version = _read_version(project, old)
    new_version = _read_version(project, new) if new else None
    if isinstance(old_version, str) and not isinstance(new_version, ListFile):
        if not new_version:
            project.list_file.read()  # A missing list must not look like the end of every waiver.
        return versions_since(project, old_version, new_version)
    # A list by itself says nothing of marks, so they are left out on both sides.
    return _without_marks(project, old_version), _without_marks(project, new_version)


def _read_version(project: Project, name: str) -> ListFile | str:
    """The list that the name gives, or else its commit."""
    file = Path(name)
    if file.exists() and not file.is_dir():
        return project.list_file.parse(files.read_bytes(file), file.absolute())
    revision, _, path = name.partition(":")
    try:
        commit = project.repository.commit_of(revision)
    except UnwaiveError as error:
        raise UnwaiveError(f"there is no file {name}, and {error}") from None
    if not path:
        return commit
    data = project.repository.run("show", f"{commit}:{path}")
    return project.list_file.parse(data, project.repository.root / path)


def _without_marks(project: Project, version: ListFile | str | None) -> Waivers:
    if isinstance(version, ListFile):
        return Waivers(version, project.tests.rules)
    if version:
        return load_waivers(project.at_commit(version), missing_ok=True, marks_in=())
    return load_waivers(project, marks_in=())


def versions_since(project: Project, old: str, new: str | None = None) -> tuple[Waivers, Waivers]:
    """The waivers at one commit, and at another or now.

    Of the marks, only those in files that changed are read.
    """
    changed = []
    if project.list_file.counts_marks:
        changed = project.repository.changed_since(old, new)
    before = project.at_commit(old)
    after = project.at_commit(new) if new else project
    return (
        load_waivers(before, missing_ok=True, marks_in=changed),
        load_waivers(after, missing_ok=True, marks_in=changed),
    )


def compare(project: Project, before: Waivers, after: Waivers) -> list[ComparedChange]:
    """The changes from one version to the other, each with its effect."""
    rules = project.tests.rules
    parts_before = parts_by_name(before.all, rules)
    parts_after = parts_by_name(after.all, rules)

    def is_within(part: str, whole: str) -> bool | None:
        return project.platforms.resolve(part).in_scope(whole)

    def effect_of(change: Change) -> Effect | None:
        if change.kind not in _KINDS_WITH_EFFECT:
            return None
        if change.frees:
            return _effect_of_line(project, change.waiver, after, parts_after, starts=True)
        return _effect_of_line(project, change.waiver, before, parts_before, starts=False)

    all_changes = changes(before.all, after.all, rules, project.bugs.key, is_within)
    return [ComparedChange(change, effect_of(change)) for change in all_changes]


def _effect_of_line(
    project: Project,
    waiver: Waiver,
    other: Waivers,
    other_parts: dict[str, list[Waiver]],
    *,
    starts: bool,
) -> Effect:
    """What the line does that the `other` version, which lacks it, does not."""
    rivals = [
        line
        for line in other.matcher.covering(waiver.test)
        if line.applies and line.marker in (waiver.marker, Marker.SKIP)
    ]
    inside = other_parts.get(project.tests.rules.canonical(waiver.test), [])
    parts = [part for part in inside if project.platforms.may_overlap(part.scope, waiver.scope)]

    reach = _reach_of(project, waiver)
    rival_on = {platform.name: _first_applying(rivals, platform) for platform in reach.platforms}
    affected = [name for name, rival in rival_on.items() if not rival]
    if _ELSEWHERE.name in affected:
        return Effect(starts, platforms=None, others=rivals, parts=parts)
    others = list(dict.fromkeys(rival for rival in rival_on.values() if rival))
    return Effect(starts, affected, others, parts, reach.is_unlisted)


def _first_applying(waivers: list[Waiver], platform: Platform) -> Waiver | None:
    for waiver in waivers:
        if not waiver.scope or platform.in_scope(waiver.scope):
            return waiver
    return None


class _Reach(NamedTuple):
    """The platforms on which a line applies and its test runs."""

    platforms: list[Platform]
    is_unlisted: bool = False  # whether no test list has the test


def _reach_of(project: Project, waiver: Waiver) -> _Reach:
    platforms = project.platforms
    scope = waiver.scope
    if project.matrix.is_declared:
        placements = project.matrix.waived_by(waiver.enclosing_id)
        if not any(placement.group.gap for placement in placements):
            names = [name for placement in placements for name in placement.platforms]
            return _Reach(_within_scope(project, names, scope), is_unlisted=not placements)
    elif platforms.declared and not (scope and _names_platform(project, scope)):
        return _Reach(_within_scope(project, list(platforms.declared), scope), is_unlisted=True)
    # It is not known where the test runs, so the scope is all that there is to go by.
    return _Reach([platforms.resolve(scope) if scope else _ELSEWHERE])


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
