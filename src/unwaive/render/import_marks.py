"""The marks that were moved or left, as text and as JSON."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unwaive.commands.import_marks import ImportResult
from unwaive.render.terminal import paint
from unwaive.render.waivers import place_of, waiver_json
from unwaive.util.files import display_path


def as_json(result: ImportResult, list_path: Path) -> dict[str, Any]:
    moved = [waiver_json(mark, list_path) for mark in result.moved]
    declined = []
    for mark, obstacle in result.declined.items():
        declined.append(waiver_json(mark, list_path) | {"why": obstacle})
    return {"waivers": moved, "declined": declined}


def as_text(result: ImportResult, list_path: Path) -> Iterator[str]:
    for mark in result.moved:
        yield paint(f"{place_of(mark)}: {mark.test}: moved to {display_path(list_path)}")
    for mark, obstacle in result.declined.items():
        yield paint(f"{place_of(mark)}: {mark.test}: left, as {obstacle}")
