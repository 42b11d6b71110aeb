"""The narrowest waivers that cover some failures."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from unwaive import ids
from unwaive.commands.triage.result import Failure, FailureLabel, Triage
from unwaive.discovery.answer import Existence
from unwaive.inventory.existence import look_up
from unwaive.inventory.load import load_waivers
from unwaive.lists import edit
from unwaive.lists.document import ListFile
from unwaive.lists.waiver import Name
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import count


def waive(
    project: Project, result: Triage, bug: str, numbers: Collection[int], tests: Sequence[str]
) -> ListFile:
    """The list with the new lines, which `result` then names. No groups or tests means all."""
    for number in (number for number in numbers if not 1 <= number <= len(result.groups)):
        raise UnwaiveError(
            f"there is no group {number}; this run has {count(len(result.groups), 'group')}"
        )
    groups = [
        group for number, group in enumerate(result.groups, 1) if number in numbers or not numbers
    ]
    chosen = [
        f
        for group in groups
        for f in group.failures
        if not tests or any(ids.contains(t, f.test) for t in tests)
    ]
    answers = look_up(project, {Name(failure.test) for failure in chosen if failure.is_mapped})
    waivers = load_waivers(project, missing_ok=True)
    document = waivers.list_file
    matcher = waivers.list_matcher
    failing = defaultdict(set)
    for failure in chosen:
        answer = answers.get(Name(failure.test))
        is_real = answer and answer.existence != Existence.MISSING
        is_whole = "::" in failure.test or project.tests.rules.may_be_group(failure.test)
        if why := _excuse(failure, result, is_resolved=bool(is_real and is_whole)):
            result.notes.append(f"not waived: {failure.test}: {why}")
        elif not matcher.deciding(
            failure.test, project.platforms.resolve(failure.platform).in_scope
        ):
            failing[failure.test].add(failure.platform)
    seen = {name for names in (*result.passed.values(), *failing.values()) for name in names}
    names = [
        Name(test, scope)
        for test, where in sorted(failing.items())
        for scope in _scopes(project, document, test, where, seen)
    ]
    document = edit.add(document, names, None, bug)
    wanted = set(names)
    result.added = [waiver for waiver in document.waivers if (waiver.test, waiver.scope) in wanted]
    return document


def _excuse(failure: Failure, result: Triage, *, is_resolved: bool) -> str:
    if failure.label is FailureLabel.INFRASTRUCTURE:
        return "an infrastructure fault is never waived"
    if not is_resolved:
        return "its id could not be resolved"
    return "it passed on retry" if failure.platform in result.passed.get(failure.test, ()) else ""


def _scopes(
    project: Project, document: ListFile, test: str, failing: set[str], seen: set[str]
) -> list[str | None]:
    """Unscoped only if it failed on every platform that runs it."""
    placements = project.matrix.placements(test) if project.matrix.is_declared else []
    running = {name for placement in placements for name in placement.platforms} or set(
        project.platforms.declared
    )
    is_everywhere = (running or seen) <= failing and bool(running or len(seen) > 1)
    if (
        UNNAMED in failing
        or not document.format.holds_scopes
        or (is_everywhere and not any(p.group.gap for p in placements))
    ):
        return [None]
    return [*sorted(failing)]
