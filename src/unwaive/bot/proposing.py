"""Pushes a branch and opens its pull request, or brings both up to date."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from unwaive.bot.connection import fetch, refuse_stored_token
from unwaive.commands.sweep.command import require_persistent_store
from unwaive.commands.sweep.result import SweepResult
from unwaive.execution.scratch import TRAILER, scratch
from unwaive.hosts.forge import Forge, PullRequest
from unwaive.lists.in_force import Waivers
from unwaive.project import access
from unwaive.project.project import Project
from unwaive.proof.verdict import Verdict
from unwaive.render import proposals
from unwaive.render.markdown import code
from unwaive.util.errors import UnwaiveError

_SWEEP = "unwaive/sweep"


@dataclass
class Proposer:
    project: Project
    forge: Forge
    opened: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        """All that can go wrong is tried before any hardware is used."""
        project, repository = self.project, self.project.repository
        refuse_stored_token(project)
        self._head = repository.commit_of("HEAD")
        self._base = (
            repository.ask("symbolic-ref", "--short", "--quiet", "HEAD")
            or self.forge.default_branch()
        )
        if not repository.is_ancestor(
            self._head, fetch(project, self.forge, f"refs/heads/{self._base}")
        ):
            raise UnwaiveError(
                f"HEAD is not on the forge's {self._base}, so a pull request would carry more; push first"
            )
        for path in repository.changed_since(self._head):
            raise UnwaiveError(
                f"{path.name} has uncommitted changes, which a pull request would lack; commit them first"
            )
        if form := project.titles.unmet_form(project.titles.make("Remove 1 waiver")):
            raise UnwaiveError(
                f"titles must have the form {form}; set `title_prefix` under [review] to fit it"
            )

    @cached_property
    def _open(self) -> dict[str, PullRequest]:
        return {
            pull.branch: pull
            for pull in self.forge.open_pulls()
            if not pull.is_fork and pull.base == self._base
        }

    def branch_for(self, stem: str, bug: str | None) -> str:
        words = self.project.bugs.words_of(bug) if bug else []
        base = [] if self._base in ("main", "master") else re.findall(r"\w+", self._base)
        return "-".join([stem, *base, *words])

    def propose_sweep(self, waivers: Waivers, result: SweepResult, *, per_bug: bool) -> None:
        groups = defaultdict(list)
        for judgement in (
            judgement for judgement in result.judgements if judgement.replacement is not None
        ):
            groups[
                self.branch_for(
                    _SWEEP, next(iter(judgement.waiver.bugs), None) if per_bug else None
                )
            ].append(judgement)
        if groups:
            require_persistent_store(self.project, result.troubles)
        for branch, judgements in groups.items():
            part = replace(result, judgements=judgements)
            bug = next(iter(judgements[0].waiver.bugs), None) if per_bug else None
            title = self.project.titles.make(part.headline().capitalize(), "test", bug)
            contents = {
                path: new for path, (_, new) in part.new_contents(self.project, waivers).items()
            }
            self.propose_files(
                branch, contents, title, proposals.describe_sweep(part), part.account()
            )
        failing = [
            f.waiver.name
            for f in result.judgements
            if f.verdict in (Verdict.FAILING, Verdict.FLAKY)
        ]
        for branch, pull in self._open.items():
            again = [name for name in failing if code(name).replace("|", "\\|") in pull.body]
            if branch.startswith(_SWEEP) and branch not in groups and again:
                self.forge.comment(
                    pull.number, f"Closed, because {code(again[0])} has failed since."
                )
                self.forge.close_pull(pull.number)
                self.notes.append(f"closed {pull.url}: {again[0]} has failed since")

    def propose_files(
        self, branch: str, contents: Mapping[Path, bytes], title: str, body: str, account: str
    ) -> None:
        with scratch(self.project, self._head) as copy:
            for path, data in contents.items():
                (copy.top / path.resolve().relative_to(self.project.repository.root)).write_bytes(
                    data
                )
            commit = copy.commit(f"{title}\n\n{account}")
            self.project.repository.fetch(str(copy.top), "HEAD")
        self.propose(branch, commit, title, body)

    def propose(self, branch: str, commit: str, title: str, body: str) -> None:
        repository, url, ref = (
            access.connected_repository(self.project),
            self.forge.address.git_url,
            f"refs/heads/{branch}",
        )
        old = fetch(self.project, self.forge, ref) if repository.run("ls-remote", url, ref) else ""
        pull = self._open.get(branch)
        if pull and old and TRAILER not in (repository.ask("log", "-1", "--format=%B", old) or ""):
            self.notes.append(f"someone has added to {branch}, so {pull.url} was left alone")
            return
        # Pushing the same change again would only throw its checks away.
        if (
            not old
            or len(
                {
                    repository.ask("rev-parse", f"{each}^{{tree}}", f"{each}^")
                    for each in (old, commit)
                }
            )
            > 1
        ):
            repository.run(
                "push",
                "--quiet",
                "--no-verify",
                f"--force-with-lease={ref}:{old}",
                url,
                f"{commit}:{ref}",
            )
        if pull:
            self.forge.edit_pull(pull.number, title, body)
        self.opened.append((pull or self.forge.open_pull(branch, self._base, title, body)).url)
