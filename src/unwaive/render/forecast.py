"""What a sweep would run, as a table and as JSON."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from unwaive.commands.sweep.forecast import PlannedRuns
from unwaive.matrix.platforms import UNNAMED
from unwaive.render.terminal import paint, table
from unwaive.util.words import count, format_duration

_HEADER = ("platform", "passes", "time", "GPU hours", "test")
_HOUR = 3600


def as_json(forecast: Sequence[PlannedRuns]) -> list[dict[str, Any]]:
    return [
        {
            "platform": planned.platform,
            "test": planned.test,
            "passes": planned.passes,
            "seconds": planned.seconds,
            "gpu_hours": None if planned.gpu_seconds is None else planned.gpu_seconds / _HOUR,
        }
        for planned in forecast
    ]


def as_text(forecast: Sequence[PlannedRuns], *, has_neighbours_run: bool) -> Iterator[str]:
    if not forecast:
        yield "No test would be run by itself."
        return
    yield table(_HEADER, list(map(_cells, forecast)))
    yield ""
    by_platform = defaultdict(list)
    for planned in forecast:
        by_platform[_name_of(planned.platform)].append(planned)
    for platform, rows in by_platform.items():
        yield paint(f"{platform}: {_total(rows)}")
    yield "That is if every run passes; a test that fails is run no more."
    if has_neighbours_run:
        yield "The run among neighbours comes on top."


def _name_of(platform: str) -> str:
    return "this machine" if platform == UNNAMED else platform


def _cells(planned: PlannedRuns) -> list[object]:
    time = "unknown" if planned.seconds is None else format_duration(planned.seconds)
    hours = "unknown" if planned.gpu_seconds is None else f"{planned.gpu_seconds / _HOUR:.2f}"
    return [_name_of(planned.platform), planned.passes, time, hours, planned.test]


def _total(rows: Sequence[PlannedRuns]) -> str:
    passes = sum(row.passes for row in rows)
    seconds = sum(row.seconds or 0 for row in rows)
    hours = sum(row.gpu_seconds or 0 for row in rows) / _HOUR
    total = f"{count(passes, 'pass', 'passes')} of {count(len(rows), 'test')}"
    unknown = sum(row.seconds is None for row in rows)
    if unknown == len(rows):
        return f"{total}; `sweep --once` would show the time that they take"
    total += f", {format_duration(seconds)}, {hours:,.2f} GPU hours"
    return (
        f"{total}, apart from {count(unknown, 'test')} with no time on record" if unknown else total
    )
