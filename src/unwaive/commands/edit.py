"""Add and remove waivers by hand."""

from collections.abc import Sequence
from dataclasses import dataclass

from unwaive import ids
from unwaive.inventory.bug_hints import last_gone
from unwaive.inventory.load import load_waivers
from unwaive.lists import edit
from unwaive.lists.grammar import BadLine, split_scope
from unwaive.lists.in_force import Waivers
from unwaive.lists.match import Matcher
from unwaive.lists.waiver import Marker, Name, Waiver
from unwaive.matrix.platforms import is_trait_scope
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import did_you_mean, join_truncated


@dataclass(frozen=True)
class EditResult:
    waivers: list[Waiver]
    changed: bool
    warnings: list[str]
    notes: Sequence[str] = ()


def read_name(name: str, platform: str | None) -> tuple[str, str | None]:
    """The test and scope of a name as typed, which may carry its own `full:SCOPE/`."""
    try:
        scope, test = split_scope(name.strip())
    except BadLine as bad:
        raise UnwaiveError(f"{name}: {bad.problem.message}") from None
    if scope and platform and scope != platform:
        raise UnwaiveError(
            f"{name} is scoped to {scope} but --platform says {platform}; give only one"
        )
    return test, scope or platform


def complete_name(name: str, waivers: Waivers) -> str:
    """A waived test may be named without its file, if only one fits."""
    if (
        "/" in name
        or ".py" in name
        or any(ids.contains(name, waiver.test) for waiver in waivers.all)
    ):
        return name
    endings = {
        wider: wider.partition("::")[2]
        for waiver in waivers.all
        for wider in ids.enclosing(waiver.test)
    }
    fitting = [wider for wider, ending in endings.items() if f"::{ending}".endswith(f"::{name}")]
    if len(fitting) > 1:
        raise UnwaiveError(f"{name} could be {join_truncated(fitting)}; give the whole id")
    if not fitting and (advice := did_you_mean(name, filter(None, endings.values()))):
        raise UnwaiveError(f"{name} is neither a whole id nor the end of a waived one{advice}")
    return fitting[0] if fitting else name


def add(
    project: Project,
    name: str,
    platform: str | None,
    marker: Marker | None,
    reason: str | None,
    *,
    force: bool = False,
) -> EditResult:
    test, scope = read_name(name, platform)
    reason = " ".join((reason or "").split()) or None
    waivers = original = project.list_file.read(missing_ok=True)
    if same := [
        waiver for waiver in waivers.waivers if (waiver.test, waiver.scope) == (test, scope)
    ]:
        differs = all(
            reason not in (None, w.reason) or marker not in (None, w.marker) for w in same
        )
        warning = (
            f"line {same[-1].line} keeps its own marker and reason; to change them, remove it first"
        )
        return EditResult(same[-1:], False, [warning] if differs else [])
    edited = edit.add(waivers, [Name(test, scope)], marker, reason)
    if not force:
        from unwaive.inventory.existence import refuse_if_missing

        refuse_if_missing(project, Name(test, scope))
    project.list_file.save(edited, original)
    added = next(
        waiver for waiver in edited.waivers if (waiver.test, waiver.scope) == (test, scope)
    )
    warnings = [
        f"line {other.line} already covers it: {edited.text_of(other)}"
        for other in Matcher(edited.entries, project.tests.rules).covering(test)
        if other != added and other.applies and other.scope in (None, scope)
    ]
    declared = project.platforms.declared
    if (
        scope
        and declared
        and not is_trait_scope(scope)
        and project.platforms.resolve(scope).name not in declared
    ):
        warnings.append(f"{scope} is not a declared platform{did_you_mean(scope, declared)}")
    return EditResult([added], True, warnings)


def remove(project: Project, name: str | None, platform: str | None, bug: str | None) -> EditResult:
    """Removes the lines that meet every condition given. A name with no line of its own means the lines within it."""
    test, scope = read_name(name, platform) if name else (None, platform)
    if not (test or scope or bug):
        raise UnwaiveError("say which waivers to remove: give a test, --bug or --platform")
    in_force = load_waivers(project, missing_ok=project.list_file.counts_marks)
    waivers = in_force.list_file
    going = [
        w
        for w in waivers.waivers
        if scope in (None, w.scope) and (not bug or project.bugs.cites(w, bug))
    ]
    if test:
        going = [w for w in going if w.test == test] or [
            w for w in going if ids.contains(test, w.test)
        ]
    if not going:
        advice = did_you_mean(test, {w.test for w in waivers.waivers} - {test}) if test else ""
        covering = _still_off(project, in_force, test, scope) if test else []
        return EditResult(
            [],
            False,
            [
                f"no line of {display_path(waivers.path)} matches{'' if covering else advice}",
                *covering,
            ],
        )
    edited = edit.rewrite(waivers, dict.fromkeys(going, ()))
    project.list_file.save(edited, waivers)
    warnings = [
        warning
        for w in going
        for warning in _still_off(project, in_force.with_list(edited), w.test, w.scope)
    ]
    return EditResult(
        going,
        True,
        [*dict.fromkeys(warnings), *edit.orphan_notes(waivers, edited)],
        last_gone(project, going, in_force.with_list(edited).all),
    )


def place_of(waiver: Waiver) -> str:
    if waiver.mark:
        return f"the mark at {display_path(waiver.mark.path)}:{waiver.line}"
    return f"line {waiver.line}"


def _still_off(project: Project, waivers: Waivers, test: str, scope: str | None) -> list[str]:
    return [
        f"{place_of(other)} still switches {'part of ' * (other.test != test and ids.contains(test, other.test))}"
        f"{test} off{f' on {other.scope}' if other.scope else ''}: {waivers.text_of(other)}"
        for other in waivers.overlapping(test)
        if project.platforms.may_overlap(scope, other.scope)
    ]
