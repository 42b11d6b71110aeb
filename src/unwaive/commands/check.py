"""`check` and `fmt`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from unwaive.inventory import bug_hints
from unwaive.inventory.ages import too_old
from unwaive.inventory.existence import look_up, root_advice
from unwaive.inventory.load import load_waivers
from unwaive.lints import entries, scopes
from unwaive.lints.catalog import LINTS, diagnostic_for
from unwaive.lints.existence import existence
from unwaive.lints.placement import misplaced
from unwaive.lints.testlists import ListLinter
from unwaive.lists import edit, tidy
from unwaive.lists.document import ListFile
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Name
from unwaive.project.project import Project
from unwaive.util.diagnostics import Diagnostic, Severity
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import did_you_mean


@dataclass(frozen=True)
class CheckResult:
    diagnostics: list[Diagnostic]
    waivers: int
    fixed: int = 0
    older: int = 0  # findings that were there before the change
    entries: int = 0  # of test lists
    advice: Sequence[str] = ()


def check(
    project: Project, *, base: str | None = None, strict: bool = False, fix: bool = False
) -> CheckResult:
    project.tests.require_root()
    severities = _severities(project, strict)
    waivers = load_waivers(project)
    document = waivers.list_file
    found = _graded(_lint(project, waivers), severities)
    fixed = 0
    if fix and (fixable := [diagnostic for diagnostic in found if diagnostic.fixable]):
        edited = _fixed(document, {diagnostic.code for diagnostic in fixable})
        project.list_file.save(edited, document)
        document = edited
        found = _graded(_lint(project, waivers.with_list(edited)), severities)
        fixed = len(fixable) - sum(diagnostic.fixable for diagnostic in found)
    new = _introduced(project, project.at_base(base), found) if base else found
    advice = root_advice(project, document)
    if project.list_file.counts_marks and not project.settings_file:
        advice.append(
            "with no list, the marks in the code were checked; `unwaive init` looks for a list"
        )
    listed = sum(len(block.entries) for each in project.matrix.lists for block in each.blocks)
    return CheckResult(
        new,
        len(waivers.with_list(document).all),
        fixed,
        len(found) - len(new),
        listed,
        advice,
    )


def _severities(project: Project, strict: bool) -> dict[str, str]:
    chosen: dict[str, str] = dict(project.settings.check.severity)
    for code in chosen.keys() - LINTS.keys():
        advice = did_you_mean(code, LINTS) or "; docs/lints.md has the names"
        raise UnwaiveError(
            f"{display_path(project.settings_file or project.root)}: check.severity.{code}: no such lint{advice}"
        )
    return chosen | ({"unverified-test": "error"} if strict else {})


def _graded(diagnostics: Iterator[Diagnostic], severities: dict[str, str]) -> list[Diagnostic]:
    kept = (found for found in diagnostics if severities.get(found.code) != "off")
    graded = (
        replace(d, severity=Severity(severities[d.code])) if d.code in severities else d
        for d in kept
    )
    return sorted(graded, key=lambda found: (found.path, found.line, found.column))


def _lint(
    project: Project,
    everything: Waivers,
    only: set[str | None] | None = None,
    today: Project | None = None,
) -> Iterator[Diagnostic]:
    """`only` spares looking up the tests that are not in it. A past version's bugs are looked up as of `today`."""
    rules = project.tests.rules
    document = everything.list_file
    asked = [
        w
        for w in document.waivers
        if not entries.annotation_in(w.test) and (only is None or w.test in only)
    ]
    matrix = project.matrix
    listed = {
        entry.test for each in matrix.lists for block in each.blocks for entry in block.entries
    }
    listed = {
        test
        for test in listed
        if (only is None or test in only) and not project.tests.layout.made_at_run_time(test)
    }
    answers = look_up(
        project, {Name(w.test, w.scope) for w in asked} | {Name(test) for test in listed}
    )
    absent = list(
        existence(
            document, {waiver: answers[Name(waiver.test, waiver.scope)] for waiver in asked}, rules
        )
    )
    yield from document.problems
    yield from absent
    if matrix.is_declared:
        yield from ListLinter(matrix, project.tree.read_text).lint(
            {test: answers[Name(test)] for test in listed}
        )
    if matrix.is_declared:
        reported = {found.line for found in absent if found.code != "unverified-test"}
        yield from misplaced(
            document, (waiver for waiver in asked if waiver.line not in reported), matrix
        )
    yield from entries.annotations(document)
    yield from entries.duplicates(document, rules)
    yield from entries.shadowed(document, rules, project.platforms)
    yield from scopes.scopes(document, project.platforms)
    yield from entries.without_bugs(everything)
    yield from too_old(today or project, everything)
    yield from _of_bugs(today or project, everything)
    yield from project.preset.customs.lint(document)
    if _sorts(project):
        yield from entries.unsorted(document)


def _of_bugs(project: Project, in_force: Waivers) -> Iterator[Diagnostic]:
    document = in_force.list_file
    waivers = [waiver for waiver in in_force.all if not waiver.is_pinned]
    known = bug_hints.states(project, waivers)
    for waiver, hint in bug_hints.hints(project, waivers, known=known).items():
        yield diagnostic_for(
            "closed-bug", document, waiver, f"{hint}; `unwaive sweep` shows whether the line can go"
        )
    for waiver in waivers if known else ():
        for link in waiver.bugs:
            if (bug := known.get(project.bugs.key(link))) and bug.problem:
                yield diagnostic_for(
                    "unknown-bug",
                    document,
                    waiver,
                    f"the bug's state is unknown: {bug.problem}",
                    link,
                )


def _sorts(project: Project) -> bool:
    """By the setting, or else by a pre-commit hook that sorts the list."""
    if project.settings.check.sorted is not None:
        return project.settings.check.sorted
    config = (project.tree.read(project.root / ".pre-commit-config.yaml") or b"").decode(
        errors="replace"
    )
    hooks = re.split(r"(?m)^\s*-\s+id:\s*", re.sub(r"(?m)^\s*#.*", "", config))[1:]
    stem = project.list_path.stem
    return any(
        hook.startswith("unwaive-fmt") or (hook.startswith("file-contents-sorter") and stem in hook)
        for hook in hooks
    )


def _fixed(document: ListFile, codes: set[str]) -> ListFile:
    """Safe means that the same tests stay off in the same way, and that no reason or comment is lost."""
    if "duplicate" in codes:
        document = edit.rewrite(document, dict.fromkeys(entries.redundant_copies(document), ()))
    try:
        return tidy.in_order(document) if "unsorted" in codes else document
    except UnwaiveError:
        return document


def _introduced(project: Project, before: Project, found: list[Diagnostic]) -> list[Diagnostic]:
    """The base is checked with its own tests, so a rename that orphans an untouched line counts as new."""

    def identity(diagnostic: Diagnostic) -> tuple[object, ...]:
        subject = (
            (diagnostic.test, diagnostic.scope) if diagnostic.test else diagnostic.source.strip()
        )
        return diagnostic.code, diagnostic.path, None if diagnostic.code == "unsorted" else subject

    document = load_waivers(before, missing_ok=True)
    looked_up = {diagnostic.test for diagnostic in found if diagnostic.code != "no-bug"}
    old = Counter(map(identity, _lint(before, document, looked_up, project)))
    new = []
    for diagnostic in found:
        old[identity(diagnostic)] -= 1
        if old[identity(diagnostic)] < 0:
            new.append(diagnostic)
    return new


def format_list(project: Project, *, write: bool) -> bool:
    """Whether the list needed it."""
    document = project.list_file.read()
    edited = tidy.in_order(tidy.respelled(document))
    if edited.lines and not edited.lines[-1].endswith(("\n", "\r")):
        edited = replace(edited, lines=[*edited.lines[:-1], edited.lines[-1] + document.newline])
    if write and edited.lines != document.lines:
        project.list_file.save(edited, document)
    return edited.lines != document.lines
