"""Earlier changes to the same waivers, and who might review this one."""

from unwaive.commands.review.owners import owners_of
from unwaive.history import Commit, History, Span
from unwaive.inventory.comparison import ComparedChange
from unwaive.lists.links import links_in
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project

_MAX_COMMITS = 5
_MAX_REVIEWERS = 10


def related_commits(
    project: Project, changes: list[ComparedChange], history: History
) -> list[Commit]:
    """Those that added or removed a waiver of the same test or bug, latest first."""
    if not changes:
        return []
    waivers = waivers_in(changes)
    tests = {waiver.test for waiver in waivers}
    bugs = {project.bugs.key(link) for waiver in waivers for link in waiver.bugs}

    def is_related(span: Span) -> bool:
        cited = map(project.bugs.key, links_in(" ".join(span.lines)))
        return span.test in tests or not bugs.isdisjoint(cited)

    spans = list(filter(is_related, history.spans))
    numbers = {span.start for span in spans} | {span.end for span in spans if span.end is not None}
    commits = [history.commits[number] for number in sorted(numbers, reverse=True)]
    return [commit for commit in commits if not commit.is_cut][:_MAX_COMMITS]


def waivers_in(changes: list[ComparedChange]) -> list[Waiver]:
    return [waiver for each in changes for waiver in (*each.change.old, *each.change.new)]


def suggest_reviewers(
    project: Project, changes: list[ComparedChange], related: list[Commit], start: str
) -> list[str]:
    """The authors of the related commits, then the owners of the files; never its own authors."""
    if not changes:
        return []
    own_emails = (project.repository.ask("log", "--format=%aE", f"{start}..HEAD") or "").split()
    authors = [
        commit.author
        for commit in related
        if commit.email not in own_emails and not commit.author.endswith("[bot]")
    ]
    paths = [project.tests.file_of(compared.change.waiver.test) for compared in changes]
    owners = owners_of(project, start, [*paths, *(waiver.path for waiver in waivers_in(changes))])
    return list(dict.fromkeys([*authors, *owners]))[:_MAX_REVIEWERS]
