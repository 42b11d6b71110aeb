"""The waivers, as a table and as JSON."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from unwaive.commands.list import ListedWaiver, Listing
from unwaive.history import Origin
from unwaive.lists.probation import marker_of
from unwaive.marks.unseen import Omission, Unseen
from unwaive.project.project import Project
from unwaive.render.terminal import table
from unwaive.render.waivers import origin_json, waiver_json, where_of
from unwaive.util.files import display_path
from unwaive.util.words import count

_HEADER = ("line", "where", "marker", "age", "test", "reason")
_OMISSIONS = {
    Omission.REQUIREMENT: ("conditional skip", "with no bug"),
    Omission.AT_RUN_TIME: ("skip", "made at run time"),
    Omission.IDLE: ("mark", "on what pytest never collects"),
    Omission.OUTSIDE: ("mark", "outside `testpaths`"),
    Omission.UNREADABLE: ("place", "that could not be read"),
}


def as_json(listing: Listing) -> dict[str, Any]:
    waivers = []
    for row in listing.rows:
        fields = waiver_json(row.waiver) | origin_json(row.origin)
        if row.stale_hint:
            fields["stale"] = row.stale_hint
        waivers.append(fields)
    unseen = [
        {"kind": each.kind, "path": display_path(each.path), "line": each.line}
        for each in listing.unseen
    ]
    return {"waivers": waivers, "not_counted": unseen}


def as_text(listing: Listing, project: Project) -> Iterator[str]:
    if listing.rows:
        yield table(_HEADER, [_cells(row, listing.time) for row in listing.rows])
    places = []
    if project.lists.present:
        places.append(project.lists.title)
    if project.lists.counts_marks:
        places.append("the code")
    shown = len(listing.rows)
    share = "" if shown == listing.total else f"{shown:,} of "
    yield f"{share}{count(listing.total, 'waiver')} in {' and '.join(places)}"
    if any(row.waiver.mark and not row.origin.is_known for row in listing.rows):
        yield "In a full clone, `--sort age` finds the unknown ages, and keeps them."
    if listing.unseen:
        yield f"Not counted: {_tally(listing.unseen)}. --format json has their places."


def _tally(unseen: list[Unseen]) -> str:
    numbers = Counter(each.kind for each in unseen)
    return "; ".join(
        f"{count(numbers[kind], noun)} {rest}"
        for kind, (noun, rest) in _OMISSIONS.items()
        if numbers[kind]
    )


def _cells(row: ListedWaiver, now: float) -> list[object]:
    waiver = row.waiver
    return [
        waiver.place,
        where_of(waiver) or "all",
        marker_of(waiver),
        _age(row.origin, now),
        waiver.shown_test,
        row.stale_hint or waiver.reason or waiver.comment,
    ]


def _age(origin: Origin, now: float) -> str:
    if not origin.is_known:
        return "unknown"
    age = f"{origin.days(now)}d"
    if origin.times_before:
        age += f", waived {origin.times_before + 1} times"
    return age
