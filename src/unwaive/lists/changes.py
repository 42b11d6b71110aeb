"""What changed between two lists, by entry. Order and spelling are no change."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from unwaive import ids
from unwaive.lists.match import Matcher, Rules
from unwaive.lists.waiver import Waiver


class ChangeKind(StrEnum):
    REMOVED = "removed"
    NARROWED = "narrowed"
    ADDED = "added"
    WIDENED = "widened"
    MARKER_CHANGED = "marker-changed"
    BUG_CHANGED = "bug-changed"
    REASON_CHANGED = "reason-changed"


class Change(NamedTuple):
    kind: ChangeKind
    old: list[Waiver]
    new: list[Waiver]

    @property
    def frees(self) -> bool:
        return self.kind in (ChangeKind.REMOVED, ChangeKind.NARROWED)

    @property
    def waiver(self) -> Waiver:
        """The line that it is about: of a narrowing or widening, the wide one."""
        return self.old[0] if self.frees else self.new[0]


def changes(
    before: Sequence[Waiver],
    after: Sequence[Waiver],
    rules: Rules,
    bug_key: Callable[[str], str],
    is_within: Callable[[str, str], bool | None],
) -> list[Change]:
    """`is_within` says whether its first scope lies in its second."""
    sides: dict[tuple[object, ...], tuple[list[Waiver], list[Waiver]]] = defaultdict(
        lambda: ([], [])
    )
    for side, waivers in enumerate((before, after)):
        for waiver in waivers:
            sides[rules.canonical(waiver.test), waiver.scope][side].append(waiver)
    found, gone, come = [], [], []
    for olds, news in sides.values():
        for old in list(olds):
            if same := next(
                (
                    new
                    for new in news
                    if (new.marker, new.reason, new.bugs) == (old.marker, old.reason, old.bugs)
                ),
                None,
            ):
                olds.remove(old)
                news.remove(same)
        found += [
            Change(_kind_of_edit(*pair, bug_key), [pair[0]], [pair[1]])
            for pair in zip(olds, news, strict=False)
        ]
        gone += olds[len(news) :]
        come += news[len(olds) :]

    narrowed = dict(_grouped(gone, come, rules, is_within))
    gone, come = _without(gone, narrowed), _without(come, narrowed)
    widened = dict(_grouped(come, gone, rules, is_within))
    found += [Change(ChangeKind.NARROWED, [wide], parts) for wide, parts in narrowed.items()]
    found += [Change(ChangeKind.WIDENED, parts, [wide]) for wide, parts in widened.items()]
    found += [Change(ChangeKind.REMOVED, [waiver], []) for waiver in _without(gone, widened)]
    found += [Change(ChangeKind.ADDED, [], [waiver]) for waiver in _without(come, widened)]
    order = list(ChangeKind)
    return sorted(found, key=lambda change: (order.index(change.kind), change.waiver.line))


def _kind_of_edit(old: Waiver, new: Waiver, bug_key: Callable[[str], str]) -> ChangeKind:
    if old.marker != new.marker:
        return ChangeKind.MARKER_CHANGED
    return (
        ChangeKind.REASON_CHANGED
        if set(map(bug_key, old.bugs)) == set(map(bug_key, new.bugs))
        else ChangeKind.BUG_CHANGED
    )


def _grouped(
    wide: list[Waiver],
    narrow: list[Waiver],
    rules: Rules,
    is_within: Callable[[str, str], bool | None],
) -> Iterator[tuple[Waiver, list[Waiver]]]:
    matcher, groups = Matcher(wide, rules), defaultdict(list)
    for part in narrow:
        for whole in matcher.covering(part.test):
            is_inside = whole.scope in (None, part.scope) or (
                part.scope and whole.scope and is_within(part.scope, whole.scope)
            )
            if is_inside and (part.test, part.scope) != (whole.test, whole.scope):
                groups[whole].append(part)
                break
    yield from groups.items()


def _without(waivers: list[Waiver], groups: dict[Waiver, list[Waiver]]) -> list[Waiver]:
    taken = {*groups, *(part for parts in groups.values() for part in parts)}
    return [waiver for waiver in waivers if waiver not in taken]


def parts_by_name(waivers: Sequence[Waiver], rules: Rules) -> dict[str, list[Waiver]]:
    """For each name, the waivers that lie strictly within it."""
    found = defaultdict(list)
    for waiver in waivers:
        for wider in ids.enclosing(rules.canonical(waiver.test))[1:]:
            found[wider].append(waiver)
    return found
