"""Holds what a title and a description say against the branch."""

import re
from collections.abc import Iterator, Sequence

from unwaive.commands.review.result import FIX_MISSING, Claim, ReviewFinding
from unwaive.commands.review.wording import prose_of
from unwaive.lists.links import links_in, short_links_in
from unwaive.lists.waiver import Waiver
from unwaive.project.commits import TRAILER
from unwaive.project.project import Project
from unwaive.util.diagnostics import Severity
from unwaive.util.git import Repository
from unwaive.util.words import join_truncated

_MAX_CLAIMS = 5
_END_OF_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n")
_SPEAKS_OF_A_FIX = re.compile(r"\b(fix(e[sd])?|(re)?solve[sd]|addresse[sd]|mend(s|ed))\b", re.I)
# A bare `#12` after "fixes" is the bug, so only these forms name a change.
_CHANGE = re.compile(
    r"/(?:pulls?|merge_requests)/(?P<linked>\d+)"
    r"|\b(?:PR|MR|pull request|by|in|via|with|fix(?: is|:))\s+(?:PR\s*)?\[?[#!](?P<after>\d+)"
    r"|(?<![\w/])[#!](?P<before>\d+)(?= (?:has |already |should )?(?:fix|resolve|solve|address))"
    r"|(?:/commits?/|(?<![\w/#=.-]))(?P<commit>(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,40})\b"
    r"|(?:/commits?/|\bcommit `?)(?P<digits>\d{7,40})\b",
    re.IGNORECASE,
)
_SPEAKS_OF_A_RUN = re.compile(
    r"\b(passe[sd]|passing|verified|tested|(re-?)?ran|green)\b|\[x\].*\b(verif|test|pass|run)", re.I
)
_TICKET = re.compile(r"\b[A-Z][A-Z0-9]+-\d+\b")
_NUMBER_OF_THE_PULL = re.compile(r"\s*\(#\d+\)$")
_ONLY_A_CLAIM = "That is a claim, not evidence: only results in the store count."


class Claims:
    """What one description claims."""

    def __init__(self, project: Project, description: str) -> None:
        self._repository = project.repository
        lines = prose_of(description).splitlines()
        is_own_commit = TRAILER in (self._repository.ask("log", "-1", "--format=%B") or "")
        # unwaive's own description repeats the store, and an unticked box claims nothing.
        said = [line for line in lines if "[ ]" not in line and not is_own_commit]
        self._sentences = list(map(str.strip, _END_OF_SENTENCE.split("\n".join(said))))
        self.checked: list[Claim] = []
        self.findings: list[ReviewFinding] = []
        self._check_fixes()
        runs = [each for each in self._sentences if _SPEAKS_OF_A_RUN.search(each)]
        self.checked += [Claim(each, _ONLY_A_CLAIM) for each in runs[:_MAX_CLAIMS]]

    def _check_fixes(self) -> None:
        sentences = filter(_SPEAKS_OF_A_FIX.search, self._sentences)
        named = {_name_of(each): words for words in sentences for each in _CHANGE.finditer(words)}
        for name, words in list(named.items())[:_MAX_CLAIMS]:
            if commit := _commit_on_the_branch(self._repository, name):
                self.checked.append(Claim(words, f"That change is on this branch: {commit}."))
            elif self._repository.is_shallow:
                self.checked.append(Claim(words, "A shallow clone cannot tell whether it is here."))
            else:
                message = (
                    f"the description names {name} as the fix, but no commit of this branch is "
                    "that change; rebase onto it, or correct the description"
                )
                self.findings.append(ReviewFinding(FIX_MISSING, Severity.WARNING, message))


def _name_of(change: re.Match[str]) -> str:
    number = change["linked"] or change["after"] or change["before"]
    return f"#{number}" if number else change["commit"] or change["digits"]


def _commit_on_the_branch(repository: Repository, name: str) -> str | None:
    """Its hash and subject. A commit may have come by a cherry-pick, under another hash."""
    show = ("log", "-1", "--format=%h %s")
    if name.startswith("#"):
        number = name.removeprefix("#")
        merged = rf"\([#!]{number}\)$|^Merge pull request #{number} |merge request .*!{number}$"
        return repository.ask(*show, "-E", f"--grep={merged}", "HEAD")
    commit = repository.find_commit(name)
    if commit and repository.is_ancestor(commit, "HEAD"):
        return repository.ask(*show, commit)
    if commit and (repository.ask("cherry", "HEAD", commit, f"{commit}^") or "").startswith("-"):
        return repository.ask(*show, commit)
    return repository.ask(*show, f"--grep=cherry picked from commit {name}", "HEAD")


def other_bug(project: Project, title: str, waivers: Sequence[Waiver]) -> Iterator[ReviewFinding]:
    """A finding if the title names bugs, and the changed waivers cite only others."""
    cited = list(dict.fromkeys(link for waiver in waivers for link in waiver.bugs))
    title = _NUMBER_OF_THE_PULL.sub("", title)
    named = [*links_in(title.replace("]", " ")), *short_links_in(title)]
    if any(map(_TICKET.search, cited)):  # Otherwise a ticket is of another tracker than the bugs.
        named += _TICKET.findall(title)
    is_cited = any(project.bugs.cites(waiver, bug) for waiver in waivers for bug in named)
    if named and cited and not is_cited:
        message = (
            f"the title names {join_truncated(named)}, but the changed waivers cite "
            f"{join_truncated(cited)}; correct the title, or check that these are the right lines"
        )
        yield ReviewFinding("other-bug", Severity.WARNING, message)
