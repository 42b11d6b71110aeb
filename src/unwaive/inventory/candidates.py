"""Which waivers a sweep considers."""

from collections.abc import Sequence

from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import did_you_mean


def choose_waivers(
    project: Project, waivers: Waivers, tests: Sequence[str], bug: str | None = None
) -> list[Waiver]:
    found: set[Waiver] = set()
    for test in tests:
        if not (lines := waivers.overlapping(test)):
            advice = (
                did_you_mean(test, (waiver.test for waiver in waivers.all))
                or "; see `unwaive list`"
            )
            raise UnwaiveError(
                f"no line of {display_path(project.list_path)} waives {test}{advice}"
            )
        found.update(lines)
    lines = [
        w
        for w in waivers.all
        if (w in found or not tests) and (not bug or project.bugs.cites(w, bug))
    ]
    if bug and not lines:
        raise UnwaiveError(
            f"no such line of {display_path(project.list_path)} cites {bug}; `unwaive list` shows the bugs"
        )
    return lines


def pin_of(project: Project, waiver: Waiver, asked_by_name: bool) -> str | None:
    if waiver.is_pinned:
        return "pinned by `# keep`"
    for pattern in project.settings.sweep.keep_reasons:
        if pattern.search(waiver.reason or "") is not None:
            return f"pinned: its reason matches {pattern.text!r} in `keep_reasons`"
    if project.preset.customs.pins_unlinked and not waiver.bugs and not asked_by_name:
        return "pinned: it cites no bug; name the test to sweep it"
    return None
