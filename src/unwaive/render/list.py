"""The waivers, as a table and as JSON."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unwaive.commands.list import ListedWaiver, Listing
from unwaive.history import Origin
from unwaive.lists.probation import marker_of
from unwaive.project.project import Project
from unwaive.render.terminal import table
from unwaive.render.waivers import origin_json, place_of, waiver_json
from unwaive.util.files import display_path
from unwaive.util.words import count

_HEADER = ("line", "where", "marker", "age", "test", "reason")


def as_json(listing: Listing, list_path: Path) -> dict[str, Any]:
    waivers = []
    for row in listing.rows:
        fields = waiver_json(row.waiver, list_path) | origin_json(row.origin)
        if row.stale_hint:
            fields["stale"] = row.stale_hint
        waivers.append(fields)
    return {"waivers": waivers}


def as_text(listing: Listing, project: Project) -> Iterator[str]:
    if listing.rows:
        yield table(_HEADER, [_cells(row, listing.time) for row in listing.rows])
    places = []
    if project.list_path.exists():
        places.append(display_path(project.list_path))
    if project.list_file.counts_marks:
        places.append("the code")
    shown = len(listing.rows)
    share = "" if shown == listing.total else f"{shown:,} of "
    yield f"{share}{count(listing.total, 'waiver')} in {' and '.join(places)}"


def _cells(row: ListedWaiver, now: float) -> list[object]:
    waiver = row.waiver
    return [
        place_of(waiver),
        waiver.scope or "all",
        marker_of(waiver),
        _age(row.origin, now),
        waiver.test,
        row.stale_hint or waiver.reason or waiver.comment,
    ]


def _age(origin: Origin, now: float) -> str:
    if not origin.is_known:
        return "unknown"
    age = f"{origin.days(now)}d"
    if origin.times_before:
        age += f", waived {origin.times_before + 1} times"
    return age
