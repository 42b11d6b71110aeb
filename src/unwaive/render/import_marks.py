"""The marks that were moved or left, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from unwaive.commands.import_marks import ImportResult
from unwaive.render.terminal import paint
from unwaive.render.waivers import waiver_json


def as_json(result: ImportResult) -> dict[str, Any]:
    moved = [waiver_json(mark) for mark in result.moved]
    declined = []
    for mark, obstacle in result.declined.items():
        declined.append(waiver_json(mark) | {"why": obstacle})
    return {"waivers": moved, "declined": declined}


def as_text(result: ImportResult, lists: str) -> Iterator[str]:
    for mark in result.moved:
        yield paint(f"{mark.place}: {mark.shown_test}: moved to {lists}")
    for mark, obstacle in result.declined.items():
        yield paint(f"{mark.place}: {mark.shown_test}: left, as {obstacle}")
