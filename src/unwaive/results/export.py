"""Outcomes as a small JSON file, for another machine's store. Later versions must go on reading every FORMAT."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from unwaive.results.outcome import Outcome, Revision, Run, RunMode, Status
from unwaive.util.errors import UnwaiveError

FORMAT = 1
MAX_BYTES = 1 << 30
_MAX_DETAIL = 1000


class Export(NamedTuple):
    outcomes: Sequence[Outcome]
    # By platform and revision: the tests behind each name.
    expansions: Mapping[tuple[str, Revision], Mapping[str, Sequence[str]]]

    def to_bytes(self) -> bytes:
        by_run: dict[Run, list[object]] = {}
        for each in self.outcomes:
            if each.status is not Status.BLOCKED:
                row = [
                    each.test,
                    each.status,
                    each.time,
                    round(each.duration, 4),
                    each.source,
                    each.detail[:_MAX_DETAIL],
                ]
                by_run.setdefault(each.run, []).append(row)
        runs = [_run_json(run) | {"outcomes": rows} for run, rows in by_run.items()]
        collected = [
            [platform, _revision_json(revision), cases]
            for (platform, revision), cases in self.expansions.items()
        ]
        return json.dumps(
            {"unwaive": FORMAT, "runs": runs, "expansions": collected}, separators=(",", ":")
        ).encode()


def _run_json(run: Run) -> dict[str, object]:
    return {
        "key": run.key,
        "platform": run.platform,
        "revision": _revision_json(run.revision),
        "environment": run.environment,
        "setting": run.mode.value,
    }


def _revision_json(revision: Revision) -> list[str]:
    return [revision.commit, revision.changes]


def parse_export(data: bytes, name: str) -> Export:
    try:
        table = json.loads(data)
        if table["unwaive"] > FORMAT:
            raise UnwaiveError(
                f"{name} was written by a newer unwaive (format {table['unwaive']}); upgrade unwaive"
            )
        outcomes = []
        for each in table["runs"]:
            key, platform, environment = (
                _text(each[field]) for field in ("key", "platform", "environment")
            )
            run = Run(
                key,
                platform,
                Revision(*map(_text, each["revision"])),
                environment,
                RunMode(each["setting"]),
            )
            for test, status, time, duration, source, detail in each["outcomes"]:
                numbers = _number(time), _number(duration)
                outcomes.append(
                    Outcome(
                        _text(test), Status(status), run, *numbers, _text(source), _text(detail)
                    )
                )
        expansions = {
            (_text(platform), Revision(*map(_text, revision))): {
                _text(n): list(map(_text, t)) for n, t in cases.items()
            }
            for platform, revision, cases in table["expansions"]
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
        raise UnwaiveError(
            f"{name} is not a whole export of unwaive's; export it again, or leave it out"
        ) from None
    return Export(outcomes, expansions)


def _text(value: Any) -> str:
    if not isinstance(value, str) or b"\0" in value.encode():
        raise ValueError
    return value


def _number(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError
    return float(value)
