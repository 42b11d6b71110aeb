"""Two versions of the list, and the tests that start or stop running between them."""

from pathlib import Path
from typing import NamedTuple

from unwaive.inventory import marks
from unwaive.lists.changes import Change, ChangeKind, changes, parts_by_name
from unwaive.lists.document import ListFile
from unwaive.lists.waiver import Waiver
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
            if self.change.waiver.marker == "SKIP"
            else ("may fail", "must pass")
        )
        return (
            f"{verbs[effect.starts]} {where}"
            + f", except {join_truncated([p.name for p in effect.parts])}" * bool(effect.parts)
        )


def version(project: Project, name: str | None) -> ListFile:
    """A file, a revision, or REVISION:PATH; with None, the list as it is now."""
    if name is None:
        return project.read_list()
    if Path(name).exists() and not Path(name).is_dir():
        return project.parse_list(files.read_bytes(Path(name)), Path(name).absolute())
    try:
        repository = project.repository
        revision, _, path = name.partition(":")
        commit = repository.commit_of(revision)
    except UnwaiveError as error:
        raise UnwaiveError(f"there is no file {name}, and {error}") from None
    if path:
        return project.parse_list(
            repository.run("show", f"{commit}:{path}"), repository.root / path
        )
    return project.at_commit(commit).list_or_empty()


def versions_since(project: Project, commit: str) -> tuple[ListFile, ListFile]:
    """The waivers at that commit and now. Of the marks, those in the files that changed."""
    past = project.at_commit(commit)
    changed = project.repository.changed_since(commit) if project.uses_marks else []
    paths = [path for path in changed if marks.is_test_source(project, path)]
    before, after = (
        each.list_or_empty().with_marks(marks.marks_of(each, paths)) for each in (past, project)
    )
    return before, after


def compare(project: Project, before: ListFile, after: ListFile) -> list[ComparedChange]:
    rules, fleet = project.preset.rules, project.fleet
    found = changes(
        before,
        after,
        rules,
        project.preset.bug_key,
        lambda part, whole: fleet.resolve(part).in_scope(whole),
    )
    parts = {True: parts_by_name(after, rules), False: parts_by_name(before, rules)}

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
    project: Project, waiver: Waiver, other: ListFile, inside: list[Waiver], starts: bool
) -> Effect:
    matcher = project.matcher(other)
    rivals = [
        line
        for line in matcher.covering(waiver.test)
        if line.applies and line.marker in (waiver.marker, "SKIP")
    ]
    platforms, unlisted = _platforms(project, waiver)
    covering = {
        p.name: next((r for r in rivals if not r.scope or p.in_scope(r.scope)), None)
        for p in platforms
    }
    names = [name for name, rival in covering.items() if not rival]
    parts = [part for part in inside if project.fleet.may_overlap(part.scope, waiver.scope)]
    if _ELSEWHERE.name in names:
        return Effect(starts, None, rivals, parts)
    return Effect(
        starts, names, list(dict.fromkeys(filter(None, covering.values()))), parts, unlisted
    )


def _platforms(project: Project, waiver: Waiver) -> tuple[list[Platform], bool]:
    """Those on which the line applies and the test runs; and whether it is in no list."""
    matrix, fleet, scope = project.matrix, project.fleet, waiver.scope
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
