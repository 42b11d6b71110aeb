"""`plan`."""

import json
from typing import Any

from unwaive.cli import options, output
from unwaive.cli.output import paint
from unwaive.project.project import Project
from unwaive.selection.plan import Plan
from unwaive.selection.plan import plan as make_plan
from unwaive.util.words import count, format_duration, join_truncated

_MAX_SHOWN = 5


@options.command("plan", "--base origin/main")
@options.text("--base", "REF", "The branch or commit that this change is against.", required=True)
@options.formats("matrix")
@options.in_project
def plan(project: Project, base: str, style: str) -> None:
    """Choose the least CI that proves a change."""
    result = make_plan(project, base)
    if style == "json":
        output.say_json(as_json(result))
    elif style == "matrix":
        print(json.dumps({"include": [stage.as_json() for stage in result.stages]}))
    else:
        _say(result)


def as_json(result: Plan) -> dict[str, Any]:
    def tests(family: str) -> list[dict[str, str]]:
        return [
            {"test": test, "reason": why}
            for test, why in dict.fromkeys((n.test, n.reason) for n in result.needs[family])
        ]

    return {
        "stages": [stage.as_json() | {"tests": tests(stage.family)} for stage in result.stages],
        "command": result.command,
        "labels": result.labels,
        "gpu_seconds": result.gpu_seconds,
        "full": bool(result.doubts),
        "doubts": result.doubts,
        "unreachable": result.out_of_reach,
        "notes": result.notes,
    }


def _say(result: Plan) -> None:
    _say_some([f"full run: {doubt}" for doubt in result.doubts])
    for family, needs in result.needs.items():
        if needs:
            cost = result.costs[family]
            output.say(
                paint(family, bold=True)
                + ("" if cost is None else f"  {format_duration(cost)} of GPU time")
            )
            _say_some(list(dict.fromkeys(f"{need.test}: {need.reason}" for need in needs)), "    ")
    _say_some(result.out_of_reach)
    _say_some([f"note: {note}" for note in result.notes])
    if not result.command:
        output.say(
            "No stage needs to run."
            if not result.out_of_reach
            else "No pull-request stage can prove this change."
        )
        return
    seconds = result.gpu_seconds
    price = (
        "GPU time unknown, as no durations are recorded"
        if seconds is None
        else f"about {format_duration(seconds)} of GPU time"
    )
    output.say(
        f"\n{count(len(result.stages), 'stage')}, {price}. Comment:\n\n    {paint(result.command)}\n"
    )
    if result.labels:
        output.say(
            paint(
                f"It needs the label {join_truncated([f'`{label}`' for label in result.labels])}."
            )
        )
    if not result.doubts:
        output.say(
            "--stage-list does not set the merge check; --extra-stage does, by running the usual stages too."
        )


def _say_some(lines: list[str], indent: str = "") -> None:
    for line in lines[:_MAX_SHOWN]:
        output.say(indent + paint(line))
    if len(lines) > _MAX_SHOWN:
        output.say(f"{indent}and {len(lines) - _MAX_SHOWN:,} more; --format json has them all")
