"""Changes to the waivers, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from unwaive.inventory.comparison import ComparedChange, Effect
from unwaive.lists.changes import ChangeKind
from unwaive.render.terminal import DIM, paint
from unwaive.render.waivers import waiver_json

_KIND_WIDTH = 14
_INDENT = " " * (_KIND_WIDTH + 2)
_COLOURS = {
    ChangeKind.REMOVED: "green",
    ChangeKind.NARROWED: "green",
    ChangeKind.LAPSED: "green",
    ChangeKind.OVERRIDDEN: "green",
    ChangeKind.ADDED: "red",
    ChangeKind.WIDENED: "red",
}


def as_text(changes: Sequence[ComparedChange], notes: Sequence[str]) -> Iterator[str]:
    for note in notes:
        yield paint(f"note: {note}", DIM)
    for compared in changes:
        kind = compared.change.kind
        label = paint(kind.ljust(_KIND_WIDTH), _COLOURS.get(kind, "yellow"), bold=True)
        yield f"{label}  {paint(compared.change.waiver.name)}"
        yield _INDENT + paint(compared.outcome, DIM)
    yield tally(changes) or "no waiver changed"


def tally(changes: Sequence[ComparedChange]) -> str:
    """Such as "2 removed, 1 added"."""
    kinds = Counter(compared.change.kind for compared in changes)
    return ", ".join(f"{number} {kind}" for kind, number in kinds.items())


def as_json(changes: Sequence[ComparedChange], notes: Sequence[str]) -> dict[str, Any]:
    return {"changes": [change_json(compared) for compared in changes], "notes": notes}


def change_json(compared: ComparedChange) -> dict[str, Any]:
    change = compared.change
    effect = compared.effect
    return {
        "kind": change.kind,
        "test": change.waiver.shown_test,
        "scope": change.waiver.scope,
        "old": [waiver_json(waiver) for waiver in change.old],
        "new": [waiver_json(waiver) for waiver in change.new],
        "effect": _effect_name(effect),
        "platforms": effect.platforms if effect else [],
        "may_run": sorted(effect.uncertain) if effect else [],
        "covered_by": [other.line for other in effect.others] if effect else [],
        "message": compared.outcome,
    }


def _effect_name(effect: Effect | None) -> str:
    if not effect or effect.is_none:
        return "none"
    return "starts" if effect.starts else "stops"
