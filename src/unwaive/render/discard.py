"""What `discard` did."""

from collections.abc import Iterator
from typing import Any

from unwaive.commands.discard import Discarded
from unwaive.render.terminal import paint
from unwaive.results.outcome import Run
from unwaive.util.words import count, join_truncated


def as_json(result: Discarded) -> dict[str, Any]:
    return {
        "discarded": not result.is_undone,
        "changed": [_run_json(run) for run in result.changed],
        "unchanged": [_run_json(run) for run in result.unchanged],
    }


def _run_json(run: Run) -> dict[str, str | None]:
    return {"run": run.short_key, "platform": run.platform, "host": run.machine.host or None}


def as_text(result: Discarded) -> Iterator[str]:
    if result.changed:
        verb = "brought back" if result.is_undone else "discarded"
        yield f"{verb} {_describe(result.changed)}"
    if result.unchanged:
        state = "not discarded" if result.is_undone else "already discarded"
        yield f"{state}: {_describe(result.unchanged)}"


def _describe(runs: list[Run]) -> str:
    names = [f"{run.short_key} on {run.platform}" for run in runs]
    return paint(f"{count(len(runs), 'run')} ({join_truncated(names)})")
