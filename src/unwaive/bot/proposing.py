"""Pushes a branch and opens its pull request, or brings both up to date."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from unwaive.bot.connection import fetch_branch, refuse_stored_token
from unwaive.commands.sweep.command import require_persistent_store
from unwaive.commands.sweep.result import SweepResult
from unwaive.execution.scratch import scratch
from unwaive.hosts.forge import Forge, PullRequest
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Waiver
from unwaive.project import access
from unwaive.project.commits import TRAILER
from unwaive.project.project import Project
from unwaive.proof.verdict import Verdict
from unwaive.render import proposals
from unwaive.render.markdown import code
from unwaive.util.errors import UnwaiveError
from unwaive.util.git import Repository

_SWEEP_BRANCH = "unwaive/sweep"


@dataclass
class Proposer:
    """Turns changes into pull requests against the current branch.

    All that can go wrong is tried when it is made, before any hardware is used.
    """

    project: Project
    forge: Forge
    opened: list[str] = field(default_factory=list)  # addresses of pull requests
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        refuse_stored_token(self.project)
        repository = self.project.repository
        self._head = repository.commit_of("HEAD")
        current_branch = repository.ask("symbolic-ref", "--short", "--quiet", "HEAD")
        self._base = current_branch or self.forge.default_branch()
        self._require_all_pushed()
        self._require_fitting_titles()

    def _require_all_pushed(self) -> None:
        repository = self.project.repository
        tip = fetch_branch(self.project, self.forge, self._base)
        if not repository.is_ancestor(self._head, tip):
            raise UnwaiveError(
                f"HEAD is not on the forge's {self._base}, so a pull request would carry more; "
                "push first"
            )
        if changed := repository.changed_since(self._head):
            raise UnwaiveError(
                f"{changed[0].name} has uncommitted changes, which a pull request would lack; "
                "commit them first"
            )

    def _require_fitting_titles(self) -> None:
        titles = self.project.titles
        if form := titles.unmet_form(titles.make("Remove 1 waiver")):
            raise UnwaiveError(
                f"titles must have the form {form}; set `title_prefix` under [review] to fit it"
            )

    @cached_property
    def _open_pulls(self) -> dict[str, PullRequest]:
        """By branch: the pull requests that this could have opened earlier."""
        return {
            pull.branch: pull
            for pull in self.forge.open_pulls()
            if not pull.is_fork and pull.base == self._base
        }

    def branch_for(self, stem: str, bug: str | None) -> str:
        """Names a branch. The same work gets the same name, and so updates its pull request."""
        words = [stem]
        if self._base not in ("main", "master"):
            words += re.findall(r"\w+", self._base)
        if bug:
            words += self.project.bugs.words_of(bug)
        return "-".join(words)

    def propose_sweep(self, waivers: Waivers, result: SweepResult, *, per_bug: bool) -> None:
        """Proposes a sweep's edits, and closes earlier proposals whose tests have failed since."""

        def bug_of(waiver: Waiver) -> str | None:
            return next(iter(waiver.bugs), None) if per_bug else None

        by_branch = defaultdict(list)
        for judgement in result.judgements:
            if judgement.replacement is not None:
                branch = self.branch_for(_SWEEP_BRANCH, bug_of(judgement.waiver))
                by_branch[branch].append(judgement)
        if by_branch:
            require_persistent_store(self.project, result.troubles)
        for branch, judgements in by_branch.items():
            part = replace(result, judgements=judgements)
            self._propose_part(branch, waivers, part, bug_of(judgements[0].waiver))
        self._close_disproven(result, renewed=by_branch)

    def _propose_part(
        self, branch: str, waivers: Waivers, part: SweepResult, bug: str | None
    ) -> None:
        title = self.project.titles.make(part.headline().capitalize(), "test", bug)
        versions = part.new_contents(self.project, waivers)
        contents = {path: new for path, (_, new) in versions.items()}
        self.propose_files(branch, contents, title, proposals.describe_sweep(part), part.account())

    def _close_disproven(self, result: SweepResult, renewed: Collection[str]) -> None:
        failing = [
            judgement.waiver.name
            for judgement in result.judgements
            if judgement.verdict in (Verdict.FAILING, Verdict.FLAKY)
        ]
        for branch, pull in self._open_pulls.items():
            if not branch.startswith(_SWEEP_BRANCH) or branch in renewed:
                continue
            if name := next((name for name in failing if _is_listed_in(pull, name)), None):
                self.forge.comment(pull.number, f"Closed, because {code(name)} has failed since.")
                self.forge.close_pull(pull.number)
                self.notes.append(f"closed {pull.url}: {name} has failed since")

    def propose_files(
        self, branch: str, contents: Mapping[Path, bytes], title: str, body: str, account: str
    ) -> None:
        """Proposes one commit with these files, and with `account` as the body of its message."""
        repository = self.project.repository
        with scratch(self.project, self._head, runs_tests=False) as copy:
            for path, data in contents.items():
                target = copy.top / path.resolve().relative_to(repository.root)
                target.write_bytes(data)
            commit = copy.commit(f"{title}\n\n{account}")
            repository.fetch(str(copy.top), "HEAD")
        self.propose(branch, commit, title, body)

    def propose(self, branch: str, commit: str, title: str, body: str) -> None:
        """Pushes the commit and opens or updates its pull request, unless a person took it over."""
        repository = access.connected_repository(self.project)
        url = self.forge.address.git_url
        ref = f"refs/heads/{branch}"
        old = ""
        if repository.run("ls-remote", url, ref):
            old = fetch_branch(self.project, self.forge, branch)
        pull = self._open_pulls.get(branch)
        if pull and old and not _is_own_commit(repository, old):
            self.notes.append(f"someone has added to {branch}, so {pull.url} was left alone")
            return

        # Pushing the same change again would only throw its checks away.
        if not (old and _is_same_change(repository, old, commit)):
            repository.push(url, commit, ref, expected=old)
        if pull:
            self.forge.edit_pull(pull.number, title, body)
        else:
            pull = self.forge.open_pull(branch, self._base, title, body)
        self.opened.append(pull.url)


def _is_listed_in(pull: PullRequest, name: str) -> bool:
    """Whether the description's table has a cell with this name."""
    cell = code(name).replace("|", "\\|")
    return cell in pull.body


def _is_own_commit(repository: Repository, commit: str) -> bool:
    message = repository.ask("log", "-1", "--format=%B", commit) or ""
    return TRAILER in message


def _is_same_change(repository: Repository, old: str, new: str) -> bool:
    def tree_and_parent(commit: str) -> str | None:
        return repository.ask("rev-parse", f"{commit}^{{tree}}", f"{commit}^")

    return tree_and_parent(old) == tree_and_parent(new)
