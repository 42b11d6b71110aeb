"""Earlier changes to the same waivers, and who might review this one."""

from collections.abc import Iterator
from pathlib import Path

from unwaive.history import Commit, History
from unwaive.inventory.comparison import ComparedChange
from unwaive.lists.waiver import links_in
from unwaive.project.project import Project

_MOST = 5


def related(project: Project, changes: list[ComparedChange], history: History) -> list[Commit]:
    """Those that added or removed a waiver of the same test or bug, latest first."""
    waivers = [waiver for each in changes for waiver in (*each.change.old, *each.change.new)]
    tests = {waiver.test for waiver in waivers}
    bugs = {project.bugs.key(bug) for waiver in waivers for bug in waiver.bugs}
    numbers = {
        number
        for span in (history.spans if changes else ())
        if span.test in tests
        or not bugs.isdisjoint(map(project.bugs.key, links_in(" ".join(span.lines))))
        for number in (span.start, span.end)
        if number is not None and not history.commits[number].is_cut
    }
    return [history.commits[number] for number in sorted(numbers, reverse=True)[:_MOST]]


def reviewers(
    project: Project,
    before: Project,
    changes: list[ComparedChange],
    commits: list[Commit],
    start: str,
) -> list[str]:
    own = set((project.repository.ask("log", "--format=%aE", f"{start}..HEAD") or "").split())
    paths = [project.tests.file_of(each.change.waiver.test) for each in changes] + [
        project.list_path
    ] * bool(changes)
    authors = [
        commit.author
        for commit in commits
        if commit.email not in own and not commit.author.endswith("[bot]")
    ]
    return list(dict.fromkeys([*authors, *_owners(before, project.repository.root, paths)]))[
        : 2 * _MOST
    ]


def _owners(project: Project, top: Path, paths: list[Path]) -> Iterator[str]:
    """By the last rule of CODEOWNERS that matches each."""
    from pathspec import GitIgnoreSpec

    places = (top / folder / "CODEOWNERS" for folder in (".github", ".gitea", "", "docs"))
    text = next(filter(None, map(project.tree.read_text, places)), "")
    rules = [words for line in text.splitlines() if (words := line.partition("#")[0].split())]
    rules = [
        words
        for words in rules
        if not words[0].startswith(("!", "[")) and not words[0].endswith("\\")
    ]
    spec = [(GitIgnoreSpec.from_lines(words[:1]), words[1:]) for words in reversed(rules)]
    for path in dict.fromkeys(path for path in paths if path.is_relative_to(top)):
        yield from next(
            (owners for pattern, owners in spec if pattern.match_file(path.relative_to(top))), []
        )
