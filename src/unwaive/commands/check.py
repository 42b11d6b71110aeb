"""Finds the faults of the waivers and the test lists, without importing the tests."""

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
from unwaive.project import past
from unwaive.project.project import Project
from unwaive.util import cache
from unwaive.util.diagnostics import Diagnostic, Severity
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import display_path
from unwaive.util.words import did_you_mean

UNVERIFIED = "unverified-test"
_OFF = "off"  # in the settings, in place of a severity
# The pre-commit hooks that sort.
_OWN_HOOK = "unwaive-fmt"
_GENERAL_HOOK = "file-contents-sorter"


@dataclass(frozen=True)
class CheckResult:
    """What a check found, and how much it looked at."""

    diagnostics: list[Diagnostic]
    waivers: int
    fixed: int = 0
    older: int = 0  # findings that were there before the change
    entries: int = 0  # of test lists
    advice: Sequence[str] = ()

    @property
    def has_errors(self) -> bool:
        return any(diagnostic.severity is Severity.ERROR for diagnostic in self.diagnostics)


def check(
    project: Project, *, base: str | None = None, strict: bool = False, fix: bool = False
) -> CheckResult:
    """Runs every lint. With `base`, only what is new since then is reported."""
    project.tests.require_root()
    severities = _severities(project, strict)
    waivers = load_waivers(project)
    diagnostics = _grade(_lint(project, waivers), severities)

    fixed = 0
    if fix and (fixable := _fixable(diagnostics)):
        edited = _apply_fixes(waivers.list_file, fixable)
        project.list_file.save(edited, waivers.list_file)
        waivers = waivers.with_list(edited)
        diagnostics = _grade(_lint(project, waivers), severities)
        fixed = len(fixable) - len(_fixable(diagnostics))

    reported = _new_since(project, base, diagnostics) if base else diagnostics
    return CheckResult(
        diagnostics=reported,
        waivers=len(waivers.all),
        fixed=fixed,
        older=len(diagnostics) - len(reported),
        entries=len(_listed_tests(project)),
        advice=_advice(project, waivers.list_file),
    )


def _advice(project: Project, document: ListFile) -> list[str]:
    advice = root_advice(project, document)
    if project.list_file.counts_marks and not project.settings_file:
        advice.append(
            "with no list, the marks in the code were checked; `unwaive init` looks for a list"
        )
    return advice


def _severities(project: Project, strict: bool) -> dict[str, str]:
    """The severities that replace the lints' own, by code."""
    severities: dict[str, str] = dict(project.settings.check.severity)
    for code in severities:
        if code not in LINTS:
            file = display_path(project.settings_file or project.root)
            advice = did_you_mean(code, LINTS) or "; docs/lints.md has the names"
            raise UnwaiveError(f"{file}: check.severity.{code}: no such lint{advice}")
    if strict:
        severities[UNVERIFIED] = Severity.ERROR
    return severities


def _grade(diagnostics: Iterator[Diagnostic], severities: dict[str, str]) -> list[Diagnostic]:
    """Applies the chosen severities, and sorts by place."""
    graded = []
    for diagnostic in diagnostics:
        severity = severities.get(diagnostic.code)
        if severity is None:
            graded.append(diagnostic)
        elif severity != _OFF:
            graded.append(replace(diagnostic, severity=Severity(severity)))
    graded.sort(key=lambda diagnostic: (diagnostic.path, diagnostic.line, diagnostic.column))
    return graded


def _lint(
    project: Project,
    waivers: Waivers,
    *,
    only: set[str] | None = None,
    present: Project | None = None,
) -> Iterator[Diagnostic]:
    """Every finding, with its lint's own severity.

    `only` spares looking up the tests that are not in it. For a past version, `present` is the
    project in which its ages and bugs are looked up.
    """
    rules = project.tests.rules
    document = waivers.list_file
    present = present or project
    yield from document.problems
    yield from _lint_names(project, document, only)
    yield from entries.annotations(document)
    yield from entries.duplicates(document, rules)
    yield from entries.shadowed(document, rules, project.platforms)
    yield from scopes.scopes(document, project.platforms)
    yield from entries.without_bugs(waivers)
    yield from too_old(present, waivers)
    yield from _lint_bugs(present, waivers)
    yield from project.preset.customs.lint(document)
    if _keeps_list_sorted(project):
        yield from entries.unsorted(document)


def _lint_names(
    project: Project, document: ListFile, only: set[str] | None
) -> Iterator[Diagnostic]:
    """Whether the waived and the listed tests exist, and whether each waiver has a stage."""
    waivers = [waiver for waiver in document.waivers if not entries.annotation_in(waiver.test)]
    if only is not None:
        waivers = [waiver for waiver in waivers if waiver.test in only]
    waiver_names = {waiver: Name(waiver.test, waiver.scope) for waiver in waivers}
    listed_names = _listed_names(project, only)
    answers = look_up(project, listed_names.union(waiver_names.values()))

    waiver_answers = {waiver: answers[name] for waiver, name in waiver_names.items()}
    absent = list(existence(document, waiver_answers, project.tests.rules))
    yield from absent
    matrix = project.matrix
    if not matrix.is_declared:
        return
    listed_answers = {name.test: answers[name] for name in listed_names}
    yield from ListLinter(matrix, project.tree.read_text).lint(listed_answers)
    reported_lines = {diagnostic.line for diagnostic in absent if diagnostic.code != UNVERIFIED}
    unreported = (waiver for waiver in waivers if waiver.line not in reported_lines)
    yield from misplaced(document, unreported, matrix)


def _listed_names(project: Project, only: set[str] | None) -> set[Name]:
    """The listed tests that are worth looking up in the source."""
    tests = set(_listed_tests(project))
    if only is not None:
        tests &= only
    return {Name(test) for test in tests if not project.tests.layout.made_at_run_time(test)}


def _listed_tests(project: Project) -> list[str]:
    """The name in each entry of each test list."""
    tests = []
    for test_list in project.matrix.lists:
        for block in test_list.blocks:
            tests += [entry.test for entry in block.entries]
    return tests


def _lint_bugs(project: Project, in_force: Waivers) -> Iterator[Diagnostic]:
    """The waivers whose bug is closed, or could not be looked up."""
    document = in_force.list_file
    waivers = [waiver for waiver in in_force.all if not waiver.is_pinned]
    bugs = bug_hints.states(project, waivers)
    for waiver, hint in bug_hints.hints(project, waivers, known=bugs).items():
        message = f"{hint}; `unwaive sweep` shows whether the line can go"
        yield diagnostic_for("closed-bug", document, waiver, message)
    if not bugs:
        return  # This spares searching every waiver for links.
    for waiver in waivers:
        for link in waiver.bugs:
            bug = bugs.get(project.bugs.key(link))
            if bug and bug.problem:
                message = f"the bug's state is unknown: {bug.problem}"
                yield diagnostic_for("unknown-bug", document, waiver, message, link)


def _keeps_list_sorted(project: Project) -> bool:
    """Whether the setting says so, or else a pre-commit hook sorts the list."""
    if project.settings.check.sorted is not None:
        return project.settings.check.sorted
    data = project.tree.read(project.root / ".pre-commit-config.yaml") or b""
    config = data.decode(errors="replace")
    if _OWN_HOOK not in config and _GENERAL_HOOK not in config:
        return False
    # Importing the YAML parser would add over a twentieth to a warm check, so the answer is kept.
    folder = project.state.cache_folder()
    cache_file = folder and folder / "pre-commit"
    stem = project.list_path.stem
    key = (config, stem)
    is_sorted: bool | None = cache.load(cache_file, key)
    if is_sorted is None:
        is_sorted = any(_sorts_list(hook, stem) for hook in _pre_commit_hooks(config))
        cache.save(cache_file, key, is_sorted)
    return is_sorted


def _pre_commit_hooks(config: str) -> list[dict[str, object]]:
    """The hooks in pre-commit's settings. A broken file has none."""
    from unwaive.util import yamltext

    try:
        settings = yamltext.load(config)
    except yamltext.BadYaml:
        return []
    hooks = []
    for repository in _mappings_under("repos", settings):
        hooks += _mappings_under("hooks", repository)
    return hooks


def _mappings_under(key: str, parent: object) -> list[dict[str, object]]:
    """The mappings in the list `parent[key]`, passing over all that has another shape."""
    items = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(items, list):
        return []
    return [item for item in items if isinstance(item, dict)]


def _sorts_list(hook: dict[str, object], stem: str) -> bool:
    """Whether a hook sorts the list. The general one must mention its name, less the suffix."""
    if hook.get("id") == _GENERAL_HOOK:
        return any(stem in str(value) for key, value in hook.items() if key != "id")
    return hook.get("id") == _OWN_HOOK


def _fixable(diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    return [diagnostic for diagnostic in diagnostics if diagnostic.fixable]


def _apply_fixes(document: ListFile, fixable: list[Diagnostic]) -> ListFile:
    """Makes the safe fixes: the same tests stay off in the same way, and no words are lost."""
    codes = {diagnostic.code for diagnostic in fixable}
    if "duplicate" in codes:
        copies = entries.redundant_copies(document)
        document = edit.rewrite(document, dict.fromkeys(copies, ()))
    if "unsorted" not in codes:
        return document
    try:
        return tidy.in_order(document)
    except UnwaiveError:  # It cannot be sorted safely.
        return document


def _new_since(project: Project, base: str, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """The diagnostics that the base did not have.

    The base is checked with its own tests, so a rename that orphans an untouched line is new.
    """
    old = past.as_of(project, project.repository.merge_base(base))
    # Both are held to the present lints, so that their findings can be compared.
    now = project.settings
    before = replace(old, settings=replace(old.settings, check=now.check, marks=now.marks))
    old_waivers = load_waivers(before, missing_ok=True)
    tests_in_question = {
        diagnostic.test
        for diagnostic in diagnostics
        if diagnostic.test is not None and diagnostic.code != "no-bug"
    }
    old_diagnostics = _lint(before, old_waivers, only=tests_in_question, present=project)
    unmatched = Counter(_identity(diagnostic, before) for diagnostic in old_diagnostics)
    new = []
    for diagnostic in diagnostics:
        identity = _identity(diagnostic, project)
        if unmatched[identity]:
            unmatched[identity] -= 1
        else:
            new.append(diagnostic)
    return new


def _identity(diagnostic: Diagnostic, project: Project) -> object:
    """What stays the same about a finding when lines move, or the whole list does."""
    subject: object
    if diagnostic.code == "unsorted":
        subject = None  # It is about the whole list, whichever line shows it.
    elif diagnostic.test:
        subject = Name(diagnostic.test, diagnostic.scope)
    else:
        subject = diagnostic.source.strip()
    file = None if diagnostic.path == project.list_path else diagnostic.path
    return diagnostic.code, file, subject
