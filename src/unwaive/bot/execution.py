"""Runs stages: through unwaive's own runners, or by handing them to the team's pipeline."""

import json
import math
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from unwaive.ci_conventions import NARROWED_STAGE_SUFFIX
from unwaive.commands.ingest import ingest
from unwaive.commands.triage.command import Observation, observations_in
from unwaive.evidence.history import ResultHistory
from unwaive.execution import launchers
from unwaive.execution.session import Session
from unwaive.hosts.forge import PullRequest
from unwaive.lists.document import ListFile
from unwaive.lists.match import Matcher
from unwaive.lists.waiver import Marker
from unwaive.matrix.stages import Stage
from unwaive.project.project import Project
from unwaive.pytest_driver.launch import Limits
from unwaive.results.outcome import Outcome, RunMode, Status
from unwaive.util.errors import BrokenEnvironment, NoMachine

PASSED, FAILED = "passed", "failed"


@dataclass
class Executed:
    # By stage: PASSED, FAILED, or why it is incomplete.
    states: dict[str, str] = field(default_factory=dict)
    observations: list[Observation] = field(default_factory=list)


def _state_of(observations: Sequence[Observation]) -> str:
    passed = {each.test for each in observations if each.status in (Status.PASSED, Status.RETRIED)}
    statuses = {each.status for each in observations if each.test not in passed} - {
        Status.XFAILED,
        Status.SKIPPED,
    }
    if statuses - {Status.INFRASTRUCTURE, Status.STOPPED}:
        return FAILED
    return "it was cut short by the infrastructure" if statuses else PASSED


@dataclass
class Executor:
    project: Project  # over the pull request's files
    source: Project  # over the trusted checkout
    pull: PullRequest
    waivers: ListFile
    platforms: Sequence[str]
    limits: Limits

    def run(
        self, stages: Sequence[Stage], *, fail_fast: bool, flags: Mapping[str, str | bool]
    ) -> Executed:
        if not stages:
            return Executed()
        if self.project.settings.bot.pipeline:
            return self.hand_over(stages, {"fail_fast": fail_fast, "flags": flags})
        done = Executed()
        families = {stage.family: stage for stage in stages}.values()
        with closing(ResultHistory(self.project)) as evidence:
            # Stages with several GPUs are the dear ones, so they wait for the rest.
            for is_dear in (False, True):
                by_platform = defaultdict(list)
                for stage in (stage for stage in families if (stage.gpus > 1) == is_dear):
                    by_platform[stage.platform].append(stage)
                groups = list(by_platform.values())
                launchers.at_once(
                    lambda own: self._on_platform(own, evidence, done, fail_fast),
                    groups,
                    self.limits,
                )
            evidence.share()
        done.states = {stage.name: done.states[stage.family] for stage in stages}
        return done

    def _on_platform(
        self, stages: list[Stage], evidence: ResultHistory, done: Executed, fail_fast: bool
    ) -> None:
        for stage in stages:
            if stage.platform not in self.platforms:
                state = f"there is no runner for {stage.platform} here"
            elif why := self.project.matrix.why_incomplete(stage):
                state = why
            elif stage.nodes > 1:
                state = "it needs several nodes, which only a pipeline can give"
            elif self.limits.remaining() <= 0 or (fail_fast and FAILED in done.states.values()):
                state = "it was not started"
            else:
                try:
                    state = self._stage(stage, evidence, done)
                except (NoMachine, BrokenEnvironment) as error:
                    state = str(error).partition("\n")[0]
            done.states[stage.family] = state

    def _stage(self, stage: Stage, evidence: ResultHistory, done: Executed) -> str:
        project, matrix = self.project, self.project.matrix
        matcher, in_scope = (
            Matcher(self.waivers.entries, project.tests.rules),
            matrix.platform_of(stage).in_scope,
        )

        def marker_of(test: str) -> str | None:
            return waiver.marker if (waiver := matcher.deciding(test, in_scope)) else None

        entries = [
            each.entry
            for each in matrix.entries_of(stage)
            if marker_of(each.entry.test) != Marker.SKIP
        ]
        limits = replace(
            self.limits,
            test=max([self.limits.test, *(60 * (entry.minutes or 0) for entry in entries)]),
        )
        with closing(
            launchers.launcher_for(project, stage.platform, limits, stage.gpus)
        ) as launcher:
            session = Session(project, launcher, stage.platform, revision=evidence.revision)
            tests, outcomes = session.cases([entry.test for entry in entries])
            outcomes += session.once([test for test in tests if marker_of(test) != Marker.SKIP])
        outcomes = [outcome for outcome in outcomes if marker_of(outcome.test) != Marker.SKIP]
        evidence.record(
            [
                _as_reported(each)
                for each in outcomes
                if each.status is not Status.SKIPPED and "::" in each.test
            ]
        )
        observations = [
            Observation(each.test, stage.platform, status, each.detail, origin=each.run.key)
            for each in outcomes
            for failed in [Status.ERRORED if each.status is Status.BLOCKED else each.status]
            for status in [Status.XFAILED if failed.is_failure and marker_of(each.test) else failed]
        ]
        lost = "it is listed, but pytest finds no such test"
        observations += [
            Observation(name, stage.platform, Status.ERRORED, lost, is_mapped=False)
            for name in session.missing
        ]
        done.observations += observations
        if observations and all(each.status is Status.SKIPPED for each in observations):
            return "all of its tests skipped themselves"
        state = _state_of(observations)
        return "it was cut short" if state == PASSED and self.limits.remaining() <= 0 else state

    def hand_over(
        self,
        stages: Sequence[Stage],
        wishes: Mapping[str, object],
        tests: Mapping[str, list[str]] | None = None,
    ) -> Executed:
        """`tests`, by platform, narrows the stages to those."""
        project, pull = self.project, self.pull
        with tempfile.TemporaryDirectory() as name:
            request, waivers, results = (
                Path(name, each) for each in ("request.json", "waives.txt", "results")
            )
            results.mkdir()
            waivers.write_bytes(self.waivers.to_bytes())
            rows = [
                stage.as_json() | {"tests": tests and tests[stage.platform]} for stage in stages
            ]
            about = {
                "pull_request": pull.number,
                "commit": pull.head,
                "base": pull.base,
                "is_fork": pull.is_fork,
            }
            request.write_text(
                json.dumps({**about, **wishes, "waivers": str(waivers), "stages": rows}, indent=2)
            )
            env = {"UNWAIVE_REQUEST": str(request), "UNWAIVE_RESULTS": str(results)}
            command = launchers.from_root(self.source, project.settings.bot.pipeline or ())
            with closing(launchers.local_launcher(project, self.limits)) as launcher:
                is_done, said = launcher.execute(command, self.source.root, env, math.inf)
            only = stages[0].platform if len({stage.platform for stage in stages}) == 1 else None
            observations = (
                list(observations_in(project, [results], only)) if any(results.rglob("*.*")) else []
            )
            if observations:
                ingest(project, [results], only, pull.head)
        by_stage = defaultdict(list)
        for each in observations:
            by_stage[
                (each.stage or "").removesuffix(NARROWED_STAGE_SUFFIX)
                if each.stage or len(stages) > 1
                else stages[0].name
            ].append(each)
        states = {
            s.name: _state_of(by_stage[s.name])
            if by_stage[s.name]
            else "the pipeline left no report of it"
            for s in stages
        }
        # Its output may hold anything, so only the way in which it ended is repeated.
        if not is_done and FAILED not in states.values():
            states = dict.fromkeys(states, f"the pipeline {said.splitlines()[0]}")
        return Executed(states, observations)


def _as_reported(outcome: Outcome) -> Outcome:
    """A stage's result counts as CI's reports do, whatever a sweep's environment is."""
    return outcome._replace(run=replace(outcome.run, environment="", mode=RunMode.SUITE))
