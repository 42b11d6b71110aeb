"""Hands stages to the team's pipeline, and reads the reports that it leaves."""

import json
import math
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from unwaive import ids
from unwaive.bot.stage_results import Executed, judge_stage
from unwaive.bot.states import StageResult, StageState
from unwaive.ci_conventions import NARROWED_STAGE_SUFFIX
from unwaive.commands.ingest.command import ingest
from unwaive.commands.triage.observations import Observation, observations_in
from unwaive.execution import launchers
from unwaive.execution.suites import from_root
from unwaive.hosts.forge import PullRequest
from unwaive.lists.in_force import Waivers
from unwaive.matrix.stages import Stage
from unwaive.project.project import Project
from unwaive.pytest_driver.suite import Limits
from unwaive.util.files import display_path


@dataclass
class Pipeline:
    """The command that `pipeline` under [bot] names, for one pull request."""

    project: Project  # over the pull request's files
    source: Project  # over the trusted checkout, which the command is taken from
    pull: PullRequest
    waivers: Waivers
    limits: Limits

    def run(
        self,
        stages: Sequence[Stage],
        *,
        fail_fast: bool,
        flags: Mapping[str, str | bool],
        tests: Mapping[str, list[str]] | None = None,
    ) -> Executed:
        """Runs the stages and stores the results. `tests`, by family, narrows them to those."""
        with tempfile.TemporaryDirectory() as folder:
            copies = self._copy_lists(Path(folder))
            request = {
                "pull_request": self.pull.number,
                "commit": self.pull.head,
                "base": self.pull.base,
                "is_fork": self.pull.is_fork,
                "fail_fast": fail_fast,
                "flags": flags,
                "waivers": next(iter(copies.values())),
                "lists": copies,
                "stages": [_stage_json(stage, tests) for stage in stages],
            }
            request_file = Path(folder, "request.json")
            request_file.write_text(json.dumps(request, indent=2))
            reports = Path(folder, "results")
            reports.mkdir()
            failure = self._execute(request_file, reports)
            observations = self._read_reports(reports, stages)

        results = _results_by_stage(stages, observations, tests or {})
        if failure and not any(result.has_failed for result in results.values()):
            results = dict.fromkeys(results, StageResult.incomplete(failure))
        return Executed(results, observations)

    def _execute(self, request_file: Path, reports: Path) -> str | None:
        """Runs the command to its end. Gives how it failed, if it did."""
        env = {"UNWAIVE_REQUEST": str(request_file), "UNWAIVE_RESULTS": str(reports)}
        command = from_root(self.source, self.project.settings.bot.pipeline or ())
        with closing(launchers.local_launcher(self.project, self.limits)) as launcher:
            has_succeeded, output = launcher.execute(command, self.source.root, env, math.inf)
        if has_succeeded:
            return None
        # Its output may hold anything, so only the way in which it ended is repeated.
        return f"the pipeline {output.splitlines()[0]}"

    def _read_reports(self, reports: Path, stages: Sequence[Stage]) -> list[Observation]:
        """Reads the folder's reports, and adds them to the store."""
        if not any(reports.rglob("*.*")):
            return []
        platforms = {stage.platform for stage in stages}
        only_platform = platforms.pop() if len(platforms) == 1 else None
        observations = list(observations_in(self.project, [reports], only_platform))
        if observations:
            ingest(
                self.project,
                [reports],
                only_platform,
                self.pull.head,
                only_reports=self.pull.is_fork,
            )
        return observations

    def _copy_lists(self, folder: Path) -> dict[str, str]:
        """By each list's own path: a file with the version that this run should use."""
        copies = {}
        for number, document in enumerate(self.waivers.lists):
            copy = folder / (f"{number}-{document.path.name}" if number else "waives.txt")
            copy.write_bytes(document.to_bytes())
            copies[display_path(document.path)] = str(copy)
        return copies


def _stage_json(stage: Stage, tests: Mapping[str, list[str]] | None) -> dict[str, object]:
    return {**stage.as_json(), "tests": tests.get(stage.family) if tests else None}


def _results_by_stage(
    stages: Sequence[Stage], observations: Sequence[Observation], tests: Mapping[str, list[str]]
) -> dict[str, StageResult]:
    by_stage = defaultdict(list)
    for observation in observations:
        if observation.stage:
            name = observation.stage.removesuffix(NARROWED_STAGE_SUFFIX)
            by_stage[name].append(observation)
        elif len(stages) == 1:
            by_stage[stages[0].name].append(observation)
    results = {}
    for stage in stages:
        shards = [other for other in stages if other.family == stage.family]
        of_family = [seen for shard in shards for seen in by_stage[shard.name]]
        if reported := by_stage[stage.name]:
            results[stage.name] = judge_stage(reported)
        elif stage.family in tests and _has_all(of_family, tests[stage.family]):
            results[stage.name] = StageResult(StageState.PASSED)  # Nothing was left for this shard.
        else:
            results[stage.name] = StageResult.incomplete("the pipeline left no report of it")
    return results


def _has_all(observations: Sequence[Observation], names: Sequence[str]) -> bool:
    reported = {name for seen in observations for name in ids.enclosing(seen.test)}
    return bool(reported) and reported.issuperset(names)
