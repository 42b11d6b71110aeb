"""Whether the tests that names stand for exist: from a recorded collection where one holds, else from the source."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from unwaive import ids
from unwaive.discovery import suggest
from unwaive.discovery.answer import Answer, Existence, exists, missing, unknown
from unwaive.discovery.cached import discover
from unwaive.discovery.records import Records
from unwaive.lints.existence import explain_answer
from unwaive.lists.document import ListFile
from unwaive.lists.match import Matcher, Rules
from unwaive.lists.waiver import Name, Waiver
from unwaive.matrix.platforms import is_trait_scope
from unwaive.presets.general import PytestRoot
from unwaive.project.project import Project
from unwaive.util.errors import UnwaiveError
from unwaive.util.files import walk
from unwaive.util.git import Repository


def look_up(project: Project, names: Collection[Name]) -> dict[Name, Answer]:
    static = _from_source(project, {test for test, _ in names})
    recorded = _from_records(project, names)
    answers = {}
    for name in names:
        answer, seen = static[name[0]], recorded.get(name)
        answers[name] = seen if seen and seen.existence != answer.existence else answer
    return _with_hints(project, answers)


def _from_source(project: Project, tests: Iterable[str]) -> dict[str, Answer]:
    layout = project.tests.layout
    questions: dict[PytestRoot, dict[str, tuple[str, ...]]] = defaultdict(dict)
    answers = {}
    for test in tests:
        selection = layout.query_for(test)
        if why := layout.made_at_run_time(test):
            answers[test] = unknown(why)
        elif ids.has_arguments(test) and selection.arguments is None:
            answers[test] = missing(
                "a name is one test id, and this holds a second path or pytest arguments"
            )
        else:
            asked = selection.paths if selection.arguments else (layout.rules.canonical(test),)
            questions[project.tests.pytest_root_of(test)][test] = asked
    for pytest_root, group in questions.items():
        names = sorted(name for asked in group.values() for name in asked)
        found = discover(
            project.tree,
            pytest_root.root,
            pytest_root.pythonpath,
            names,
            project.state.cache_folder(),
        )
        for test, asked in group.items():
            if asked == (layout.rules.canonical(test),):
                answers[test] = found[asked[0]]
            elif absent := next(
                (found[path] for path in asked if found[path].existence == Existence.MISSING), None
            ):
                answers[test] = absent._replace(suggestions=())
            else:
                answers[test] = exists()
    return answers


def _from_records(project: Project, names: Collection[Name]) -> dict[Name, Answer]:
    records = Records(project.root / ".unwaive" / "collected", project.root, project.tree)
    if not records.by_platform:
        return {}
    fleet = project.platforms
    named = {fleet.resolve(scope).name for _, scope in names if scope and not is_trait_scope(scope)}
    everywhere = set(fleet.declared) or named | set(records.by_platform)
    by_path = defaultdict(list)
    for test, scope in names:
        by_path[ids.path_of(test)].append(Waiver.skipping(test, scope))
    answers = {}
    for path, group in by_path.items():
        collected, matcher = records.tests(path), Matcher(group, Rules())
        seen = {
            (w, platform): w.test != t
            for platform, tests in collected.items()
            for t in tests
            for w in matcher.covering(t)
        }
        for waiver in group if collected else ():
            scope = waiver.scope
            wanted = (
                {fleet.resolve(scope).name} if scope and not is_trait_scope(scope) else everywhere
            )
            if hits := [
                seen[waiver, platform] for platform in wanted if (waiver, platform) in seen
            ]:
                answers[Name(waiver.test, scope)] = exists(is_group=all(hits))
            elif wanted <= collected.keys():
                close = suggest.closest(
                    waiver.test, {test for platform in wanted for test in collected[platform]}, 85
                )
                reason = (
                    f"pytest did not collect it when it was recorded on {', '.join(sorted(wanted))}"
                )
                answers[Name(waiver.test, scope)] = missing(reason, *close)
    return answers


def _with_hints(project: Project, answers: Mapping[Name, Answer]) -> dict[Name, Answer]:
    """For a file that is gone: where git saw it go, or a scope that lacks its `full:`."""
    gone = {
        name: project.tests.pytest_root_of(name[0]).root / ids.path_of(name[0])
        for name, answer in answers.items()
        if answer.is_file_missing
    }
    repository = Repository.around(project.test_root) if gone else None
    moves = repository.renames(set(gone.values())) if repository else {}
    hinted = dict(answers)
    for (test, scope), file in gone.items():
        first, _, rest = test.partition("/")
        answer = answers[Name(test, scope)]
        if file in moves and (new := project.tests.id_of(moves[file])):
            reason = f"{answer.reason}, which git saw renamed"
            hinted[Name(test, scope)] = missing(reason, new + test[len(ids.path_of(test)) :])
        elif not scope and (
            first in project.platforms.declared
            or project.platforms.is_known(first)
            or is_trait_scope(first)
        ):
            hinted[Name(test, scope)] = missing(
                f"{answer.reason}, and a scope starts with `full:`", str(Name(rest, first))
            )
    return hinted


def refuse_if_missing(project: Project, name: Name) -> None:
    """Where there are no tests at all, the list is being edited away from them, and nothing is known."""
    answer = look_up(project, [name])[name]
    if answer.existence == Existence.MISSING and any(
        path.suffix == ".py" for path in walk(project.test_root)
    ):
        advice = explain_answer(answer, name[0]) if answer.suggestions else answer.reason
        raise UnwaiveError(
            f"{name[0]} would match nothing: {advice} (--force adds it all the same)"
        )


def likely_root(folder: Path, waivers: ListFile) -> Path | None:
    """The folder from which most of the list's files exist. It may be a submodule, or ignored by git."""
    paths = {ids.path_of(waiver.test) for waiver in waivers.waivers}
    names = {path.rpartition("/")[2] for path in paths}
    votes = Counter(
        root
        for file in walk(folder)
        if file.name in names
        for root in file.parents
        if root.is_relative_to(folder) and file.relative_to(root).as_posix() in paths
    )
    return max(votes, key=lambda root: (votes[root], -len(root.parts)), default=None)


def root_advice(project: Project, waivers: ListFile) -> list[str]:
    """When no waived file is there, one setting is more likely wrong than every line."""
    if not waivers.waivers or any(
        os.path.exists(project.tests.file_of(waiver.test))  # noqa: PTH110
        for waiver in waivers.waivers
    ):
        return []
    root = likely_root(project.root, waivers)
    advice = (
        f'test_root = "{root.relative_to(project.root).as_posix()}"'
        if root
        else "`test_root` to where the ids start"
    )
    return [f"none of the list's files is below {project.test_root}; set {advice}"]
