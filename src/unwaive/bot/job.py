"""Carries out one authorised command on one commit."""

from collections.abc import Iterator
from contextlib import chdir, closing, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from unwaive.bot import gates, replies, verifying
from unwaive.bot.execution import FAILED, PASSED, Executor
from unwaive.bot.grammar import BadCommand, BotCommand
from unwaive.bot.journal import Journal, JournalEntry
from unwaive.bot.posting import post_review
from unwaive.bot.selection import select
from unwaive.commands import check, merge
from unwaive.commands.review.result import RemovalState
from unwaive.commands.triage.command import explain
from unwaive.execution import launchers
from unwaive.execution.scratch import Scratch, scratch
from unwaive.hosts.forge import Forge, PullRequest
from unwaive.matrix import requests
from unwaive.matrix.machine import identify
from unwaive.project.project import Project
from unwaive.pytest_driver.launch import Limits
from unwaive.render import triage as triage_report
from unwaive.render.markdown import bullets, text
from unwaive.util.diagnostics import Severity
from unwaive.util.words import count


class JobResult(NamedTuple):
    status: str
    parts: list[str]
    description: str = ""
    passed: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()


@dataclass
class Job:
    project: Project  # with the base branch's settings
    forge: Forge
    pull: PullRequest
    base: str
    command: BotCommand
    journal: Journal
    author: str
    machine: str | None
    limits: Limits = field(init=False)

    def __post_init__(self) -> None:
        self._settings = self.project.settings.bot
        self.limits = launchers.limits_for(self.project, None, self._settings.budget)

    def carry_out(self) -> JobResult:
        ways = {
            "run": self._run,
            "verify": self._verify,
            "skip": self._skip,
            "reuse-pipeline": self._reuse,
        }
        return ways.get(self.command.verb, self._kill)()

    @contextmanager
    def _checkout(self, *, will_run: bool) -> Iterator[Scratch]:
        if (
            will_run
            and self.pull.is_fork
            and not (self._settings.run_forks or self._settings.pipeline)
        ):
            raise BadCommand(
                "code from a fork is not run on these runners; push it to a branch here, or set `run_forks`"
            )
        is_run_here = will_run and not self._settings.pipeline
        with scratch(self.project, self.pull.head, with_links=is_run_here) as copy, chdir(copy.top):
            yield copy

    def _executor(self, copy: Scratch) -> Executor:
        project = copy.project
        waivers = merge.list_for_run(project, self.base)
        platforms = [
            *launchers.remote_platforms(project),
            identify(project.platforms, self.machine).name,
        ]
        return Executor(project, self.project, self.pull, waivers, platforms, self.limits)

    def _build(self, copy: Scratch, executor: Executor, wanted: set[str]) -> str:
        platform = next((name for name in executor.platforms if name in wanted), None)
        if self._settings.pipeline or not (platform and self.project.settings.build.command):
            return ""
        with closing(launchers.launcher_for(copy.project, platform, self.limits)) as launcher:
            return copy.build(launcher, platform)

    def _missing(self, labels: list[str]) -> list[str]:
        return [
            label
            for label in labels
            if not gates.is_approved(self.forge, self._settings, self.pull, label)
        ]

    def _run(self) -> JobResult:
        command, settings = self.command, self._settings
        with self._checkout(will_run=True) as copy:
            project = copy.project
            selection = select(project, command, self.base)
            missing = self._missing(selection.labels)
            demands = [replies.label_required(label, settings) for label in missing]
            if settings.post_merge_label in missing:
                return JobResult("UNSTABLE", demands)
            reusable = self._reusable()
            states = {stage.name: "reused" for stage in selection.stages if stage.name in reusable}
            states |= {
                s.name: "it needs the label"
                for s in selection.stages
                if missing and s.gpus > 1 and s.name not in states
            }
            stages, executor = (
                [stage for stage in selection.stages if stage.name not in states],
                self._executor(copy),
            )
            if why := self._build(copy, executor, {stage.platform for stage in stages}):
                return JobResult("FAILURE", [text(why)])
            done = executor.run(
                stages, fail_fast=not command.disable_fail_fast, flags=command.passed_on
            )
            states |= done.states
            triage = explain(project, done.observations, self.base)
            unwaived = replies.of_unwaived(project, verifying.proofs(project, self.base), done)
        passed = tuple(name for name, state in states.items() if state in (PASSED, "reused"))
        failed = tuple(name for name, state in states.items() if state == FAILED)
        status = "FAILURE" if failed else "SUCCESS" if len(passed) == len(states) else "UNSTABLE"
        spared = f"The change cannot affect {count(selection.left_out, 'other stage')}." * bool(
            selection.left_out
        )
        parts = [
            *demands,
            replies.of_stages(states),
            spared,
            triage_report.render(triage) if triage.groups else "",
            unwaived,
        ]
        return JobResult(
            status, parts, f"{len(passed)} of {count(len(states), 'stage')} passed", passed, failed
        )

    def _reusable(self) -> set[str]:
        notes = [] if self.command.disable_reuse_test else self.journal.read().values()
        passed: set[str] = set()
        for note in (note for note in notes if note.commit == self.pull.head):
            passed = passed.union(
                note.passed if self.command.reuse_test in (None, note.job) else ()
            ).difference(note.failed)
        return passed

    def _verify(self) -> JobResult:
        with self._checkout(will_run=True) as copy:
            project = copy.project
            wanted = verifying.lacking(verifying.proofs(project, self.base))
            stages = verifying.stages_for(project, wanted)
            if missing := self._missing(requests.labels_for(stages, self._settings)):
                return JobResult("UNSTABLE", [replies.label_required(missing[0], self._settings)])
            executor = self._executor(copy)
            if why := self._build(copy, executor, {proof.platform for proof in wanted}):
                return JobResult("FAILURE", [text(why)])
            notes = verifying.verify(executor, self.base, stages)
            proofs = verifying.proofs(project, self.base)
        post_review(self.project, self.forge, self.pull)
        states = {proof.state for proof in proofs}
        status = (
            "FAILURE"
            if RemovalState.FAILED in states
            else "SUCCESS"
            if all(state.is_enough for state in states)
            else "UNSTABLE"
        )
        return JobResult(status, [replies.of_proofs(proofs), bullets(list(map(text, notes)))])

    def _skip(self) -> JobResult:
        with self._checkout(will_run=False) as copy:
            has_list = copy.project.list_path.exists()
            found = (
                check.check(copy.project.offline(), base=self.base).diagnostics if has_list else []
            )
        if errors := [
            text(f"{d.path.name}:{d.line}: {d.message}")
            for d in found
            if d.severity is Severity.ERROR
        ]:
            return JobResult(
                "FAILURE",
                ["The lists have new errors:", bullets(errors)],
                "the lists have new errors",
            )
        reason = f"{self.author}: {self.command.comment}"
        return JobResult(
            "SUCCESS",
            [f"Skipping testing for commit `{self.pull.head[:7]}`", text(reason)],
            f"skipped by {reason}",
        )

    def _reuse(self) -> JobResult:
        runs: list[JournalEntry] = [
            note for note in self.journal.read().values() if note.verb == "run" and note.is_full
        ]
        last = next((note for note in reversed(runs) if note.status not in ("", "ABORTED")), None)
        if not last or last.status != "SUCCESS":
            raise BadCommand(
                "the last full run of this pull request did not succeed, so there is none to reuse"
            )
        said = f"Reusing run `#{last.job}`, of commit `{last.commit[:7]}`, for commit `{self.pull.head[:7]}`"
        return JobResult("SUCCESS", [said], f"{self.author} let the run of {last.commit[:7]} stand")

    def _kill(self) -> JobResult:
        return JobResult("SUCCESS", [f"Running jobs stop within {self._settings.poll:g} seconds."])
