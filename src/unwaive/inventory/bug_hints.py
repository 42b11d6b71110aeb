"""Signs that a waiver's bug is over. They decide what is tried first, and never remove a line."""

import time
from collections.abc import Iterable, Sequence

from unwaive.hosts.bug import Bug, BugState
from unwaive.inventory.ages import origins
from unwaive.inventory.commit_messages import bugs_fixed_by
from unwaive.lists.waiver import Waiver, links_in
from unwaive.project.project import Project
from unwaive.util import cache
from unwaive.util.errors import UnwaiveError

Hints = dict[Waiver, str]
_FRESH_SECONDS = 3600


def states(project: Project, waivers: Iterable[Waiver]) -> dict[str, Bug]:
    """By key, for the bugs that a tracker in the settings is asked about."""
    settings, key_of = project.settings.tracker, project.bugs.key
    links = {key_of(link): link for waiver in waivers for link in waiver.bugs}
    if not (settings and links):
        return {}
    folder, now = project.state.cache_folder(), time.time()
    file = folder and folder / "bugs"
    kept = {
        key: row
        for key, row in (cache.load(file, settings) or {}).items()
        if 0 <= now - row[0] < _FRESH_SECONDS
    }
    found = {key: Bug(BugState(kept[key][1][0]), *kept[key][1][1:]) for key in links if key in kept}
    if project.is_online and (asked := [link for key, link in links.items() if key not in kept]):
        from unwaive.hosts.trackers import Tracker, look_up

        answers = look_up(asked, [Tracker(each, project.root) for each in settings], key_of)
        found |= {key_of(link): bug for link, bug in answers.items()}
        cache.save(
            file,
            settings,
            {key: (now, bug) for key, bug in found.items() if not bug.problem} | kept,
        )
    return found


def hints(
    project: Project,
    waivers: Sequence[Waiver],
    fixed_by: str | None = None,
    known: dict[str, Bug] | None = None,
) -> Hints:
    """A waiver with several bugs has one only when they are all over."""
    known = states(project, waivers) if known is None else known
    found = {}
    untracked = []
    for waiver in waivers:
        bugs = {link: known.get(project.bugs.key(link), Bug()) for link in waiver.bugs}
        if bugs and all(bug.state in (BugState.FIXED, BugState.CLOSED) for bug in bugs.values()):
            found[waiver] = "; ".join(_closed(link, bug) for link, bug in bugs.items())
        elif bugs and all(bug.state is not BugState.OPEN for bug in bugs.values()):
            untracked.append(waiver)
    return (
        found
        | _from_git(project, untracked)
        | (_named(project, waivers, fixed_by) if fixed_by else {})
    )


def _closed(link: str, bug: Bug) -> str:
    subject = f"{link} duplicates {bug.duplicate_of}, which" if bug.duplicate_of else link
    return f"{subject} is closed {'as fixed' if bug.state is BugState.FIXED else 'without a fix'}"


def _from_git(project: Project, waivers: list[Waiver]) -> Hints:
    born = {
        waiver: origin.commit
        for waiver, origin in origins(project, waivers).items()
        if origin.commit
    }
    if not born:
        return {}
    repository, folder = project.repository, project.state.cache_folder()
    key = repository.head(), min(commit.time for commit in born.values())
    claims = cache.load(folder and folder / "fixes", key)
    if claims is None:
        search = "-E", "-i", "--grep=fix|close|resolve", f"--since=@{key[1]}", "--format=%H %B"
        messages = (record.partition(" ") for record in repository.names("log", *search))
        claims = [
            (bug, commit, text.partition("\n")[0])
            for commit, _, text in messages
            for bug in bugs_fixed_by(text)
        ]
        cache.save(folder and folder / "fixes", key, claims)
    by_ending: dict[str, list[tuple[str, str, str]]] = {}
    for claim in claims:
        by_ending.setdefault(_ending(project, claim[0]), []).append(claim)
    found = {}
    for waiver, start in born.items():
        for bug, commit, subject in (
            c for link in waiver.bugs for c in by_ending.get(_ending(project, link), ())
        ):
            if _means(project, bug, waiver) and not repository.is_ancestor(commit, start.id):
                found[waiver] = f"commit {commit[:7]} ({subject}) says that it fixes {bug}"
                break
    return found


def _ending(project: Project, bug: str) -> str:
    return project.bugs.key(bug.lstrip("#")).replace("=", "/").rpartition("/")[2]


def _means(project: Project, bug: str, waiver: Waiver) -> bool:
    """`#7` is this repository's issue, not another's."""
    if bug.startswith("#") and (remote := project.repository.ask("remote", "get-url", "origin")):
        own = "/".join(
            remote.lower().removesuffix(".git").replace(":", "/").rstrip("/").split("/")[-2:]
        )
        bug = f"{own}/issues/{bug[1:]}" if "://" in remote or "@" in remote else bug
    return project.bugs.cites(waiver, bug)


def _named(project: Project, waivers: Sequence[Waiver], ref: str) -> Hints:
    """It is about the bugs that its message names; if it names none of theirs, about all these waivers."""
    repository = project.repository
    commit = repository.commit_of(ref)
    if commit not in repository.ancestors:
        raise UnwaiveError(
            f"--fixed-by {ref} is not part of HEAD, so the tests would run without it; merge it first"
        )
    message = repository.ask("log", "-1", "--format=%B", commit) or ""
    named = [*links_in(message), *bugs_fixed_by(message)]
    meant = [waiver for waiver in waivers if any(_means(project, bug, waiver) for bug in named)]
    subject = message.partition("\n")[0]
    return dict.fromkeys(meant or waivers, f"commit {commit[:7]} ({subject}) is named as the fix")


def last_gone(project: Project, removed: Sequence[Waiver], after: Sequence[Waiver]) -> list[str]:
    key_of = project.bugs.key
    staying = {key_of(link) for waiver in after for link in waiver.bugs}
    gone = {
        key_of(link): link
        for waiver in removed
        for link in waiver.bugs
        if key_of(link) not in staying
    }
    known = states(project, removed) if gone else {}
    advice = {"open": "; it is still open, and can be closed", "fixed": "", "closed": ""}
    return [
        f"the last waiver of {link} is gone"
        + advice.get(known.get(key, Bug()).state, "; close it if it is open")
        for key, link in gone.items()
    ]
