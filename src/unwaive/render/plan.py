"""A plan, as text, as JSON and as a job matrix."""

from collections.abc import Iterator
from typing import Any

from unwaive.render.terminal import paint
from unwaive.selection.plan import Plan
from unwaive.util.words import count, format_duration, join_truncated

_MAX_SHOWN = 5


def as_json(plan: Plan) -> dict[str, Any]:
    stages = []
    for stage in plan.stages:
        tests = [{"test": test, "reason": reason} for test, reason in _needs_of(plan, stage.family)]
        stages.append(stage.as_json() | {"tests": tests})
    return {
        "stages": stages,
        "command": plan.command,
        "labels": plan.labels,
        "gpu_seconds": plan.gpu_seconds,
        "full": bool(plan.doubts),
        "doubts": plan.doubts,
        "unreachable": plan.out_of_reach,
        "notes": plan.notes,
    }


def as_matrix(plan: Plan) -> dict[str, Any]:
    """The stages, as the matrix of a GitHub Actions job."""
    return {"include": [stage.as_json() for stage in plan.stages]}


def as_text(plan: Plan) -> Iterator[str]:
    yield from _first_few([f"full run: {doubt}" for doubt in plan.doubts])
    for family, needs in plan.needs.items():
        if needs:
            yield from _family_lines(plan, family)
    yield from _first_few(plan.out_of_reach)
    yield from _first_few([f"note: {note}" for note in plan.notes])
    if plan.command:
        yield from _command_lines(plan)
    elif plan.out_of_reach:
        yield "No pull-request stage can prove this change."
    else:
        yield "No stage needs to run."


def _needs_of(plan: Plan, family: str) -> list[tuple[str, str]]:
    """Each pair of a test and a reason to run it in this family, once."""
    return list(dict.fromkeys((need.test, need.reason) for need in plan.needs[family]))


def _family_lines(plan: Plan, family: str) -> Iterator[str]:
    heading = paint(family, bold=True)
    seconds = plan.costs[family]
    if seconds is not None:
        heading += f"  {format_duration(seconds)} of GPU time"
    yield heading
    needs = [f"{test}: {reason}" for test, reason in _needs_of(plan, family)]
    yield from _first_few(needs, indent="    ")


def _command_lines(plan: Plan) -> Iterator[str]:
    if plan.gpu_seconds is None:
        cost = "GPU time unknown, as no durations are recorded"
    else:
        cost = f"about {format_duration(plan.gpu_seconds)} of GPU time"
    yield f"\n{count(len(plan.stages), 'stage')}, {cost}. Comment:\n"
    yield f"    {paint(plan.command)}\n"
    if plan.labels:
        labels = join_truncated([f"`{label}`" for label in plan.labels])
        yield paint(f"It needs the label {labels}.")
    if not plan.doubts:
        yield (
            "--stage-list does not set the merge check; "
            "--extra-stage does, by running the usual stages too."
        )


def _first_few(lines: list[str], indent: str = "") -> Iterator[str]:
    for line in lines[:_MAX_SHOWN]:
        yield indent + paint(line)
    if len(lines) > _MAX_SHOWN:
        yield f"{indent}and {len(lines) - _MAX_SHOWN:,} more; --format json has them all"
