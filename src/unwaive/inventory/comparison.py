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

_ELSEWHERE = Platform("")


class Effect(NamedTuple):
    """Where a line makes a difference that the other version of the list does not make."""

    starts: bool  # or else stops
    platforms: list[str] | None  # None: everywhere but in the scopes of `others`
    others: list[Waiver]  # lines that cover the same test, on some of the platforms
    parts: list[Waiver]  # lines that cover some of its cases
    unlisted: bool = False

    @property
    def is_none(self) -> bool:
        return self.platforms == []


class ComparedChange(NamedTuple):
    change: Change
    effect: Effect | None

    @property
    def outcome(self) -> str:
        effect, (kind, old, new) = self.effect, self.change
        if not effect:
            was, now = (
                w[0].marker if kind is ChangeKind.MARKER_CHANGED else w[0].reason or w[0].comment
                for w in (old, new)
            )
            return f"{was or 'no reason'} becomes {now or 'no reason'}"
        if effect.is_none:
            nothing = "enables nothing" if effect.starts else "changes nothing"
            if not effect.others:
                return f"{nothing}: no stage runs it{'' if effect.unlisted else ' there'}"
            lines = join_truncated([f"line {other.line}" for other in effect.others])
            return (
                f"{nothing}: {lines} still covers it"
                if effect.starts
                else f"{nothing}: it was waived already"
            )
        spared = join_truncated(list(dict.fromkeys(str(other.scope) for other in effect.others)))
        where = (
            f"on {join_truncated(effect.platforms, 8)}"
            if effect.platforms
            else "everywhere" + f" but on {spared}" * bool(spared)
        )
        verbs = (
            ("stops running", "starts running")
            if self.change.waiver.marker is Marker.SKIP
            else ("may fail", "must pass")
        )
        return (
            f"{verbs[effect.starts]} {where}"
            + f", except {join_truncated([p.name for p in effect.parts])}" * bool(effect.parts)
        )


def read_versions(project: Project, old: str, new: str | None) -> tuple[Waivers, Waivers]:
    """Each version is a file, a revision, or REVISION:PATH. With None, the new one is the present."""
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
    """The waivers at one commit, and at another or now. Of the marks, those in files that changed."""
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
    rules, fleet = project.tests.rules, project.platforms
    found = changes(
        before.all,
        after.all,
        rules,
        project.bugs.key,
        lambda part, whole: fleet.resolve(part).in_scope(whole),
    )
    parts = {True: parts_by_name(after.all, rules), False: parts_by_name(before.all, rules)}

    def effect(change: Change) -> Effect | None:
        if change.kind not in (
            ChangeKind.REMOVED,
            ChangeKind.NARROWED,
            ChangeKind.ADDED,
            ChangeKind.WIDENED,
        ):
            return None
        starts = change.frees
        inside = parts[starts].get(rules.canonical(change.waiver.test), [])
        return _effect(project, change.waiver, after if starts else before, inside, starts)

    return [ComparedChange(change, effect(change)) for change in found]


def _effect(
    project: Project, waiver: Waiver, other: Waivers, inside: list[Waiver], starts: bool
) -> Effect:
    matcher = other.matcher
    rivals = [
        line
        for line in matcher.covering(waiver.test)
        if line.applies and line.marker in (waiver.marker, Marker.SKIP)
    ]
    platforms, unlisted = _platforms(project, waiver)
    covering = {
        p.name: next((r for r in rivals if not r.scope or p.in_scope(r.scope)), None)
        for p in platforms
    }
    names = [name for name, rival in covering.items() if not rival]
    parts = [part for part in inside if project.platforms.may_overlap(part.scope, waiver.scope)]
    if _ELSEWHERE.name in names:
        return Effect(starts, None, rivals, parts)
    return Effect(
        starts, names, list(dict.fromkeys(filter(None, covering.values()))), parts, unlisted
    )


def _platforms(project: Project, waiver: Waiver) -> tuple[list[Platform], bool]:
    """Those on which the line applies and the test runs; and whether it is in no list."""
    matrix, fleet, scope = project.matrix, project.platforms, waiver.scope
    placements = matrix.waived_by(waiver.enclosing_id) if matrix.is_declared else []
    is_named = scope and (scope in fleet.declared or not is_trait_scope(scope))
    if any(each.group.gap for each in placements) or not (
        matrix.is_declared or (fleet.declared and not is_named)
    ):
        return [fleet.resolve(scope) if scope else _ELSEWHERE], False
    names = (
        [name for each in placements for name in each.platforms]
        if matrix.is_declared
        else list(fleet.declared)
    )
    if scope and is_named:
        return [fleet.resolve(scope)] * (fleet.resolve(scope).name in names), not placements
    platforms = map(fleet.resolve, dict.fromkeys(names))
    return [
        each for each in platforms if not scope or each.in_scope(scope) is not False
    ], not placements
