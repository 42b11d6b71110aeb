"""The lines that were added or removed, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from unwaive.commands.edit import EditResult
from unwaive.render.terminal import paint
from unwaive.render.waivers import waiver_json
from unwaive.util.files import display_path


def as_json(result: EditResult) -> dict[str, Any]:
    return {
        "changed": result.changed,
        "waivers": [waiver_json(waiver) for waiver in result.waivers],
        "warnings": result.warnings,
    }


def as_text(result: EditResult, verb: str) -> Iterator[str]:
    for waiver in result.waivers:
        yield paint(f"{display_path(waiver.path)}:{waiver.line}: {verb} {waiver.name}")
