"""The trials of one sweep, on all its platforms at once."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from unwaive import ids
from unwaive.commands.sweep.platform import PlatformSweep
from unwaive.commands.sweep.request import SweepRequest
from unwaive.evidence.history import ResultHistory
from unwaive.evidence.platforms import PlatformResolver
from unwaive.execution import launchers
from unwaive.execution.progress import Progress
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Waiver
from unwaive.matrix.platforms import Platform
from unwaive.project.project import Project
from unwaive.pytest_driver.launch import Limits
from unwaive.util.errors import BrokenEnvironment, NoMachine


@dataclass
class SweepRun:
    project: Project
    waivers: Waivers
    evidence: ResultHistory
    request: SweepRequest
    chosen: list[Waiver]
    pins: dict[Waiver, str]
    first: list[Waiver]
    platform_sweeps: dict[str, PlatformSweep] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def run(self, platforms: Sequence[Platform], on_progress: Callable[[Progress], None]) -> None:
        request, usual = self.request, self.project.settings.sweep.budget
        limits = request.limits or launchers.limits_for(
            self.project, request.timeout, request.budget or usual
        )
        if len(platforms) == 1:
            self._on(platforms[0], limits, on_progress)
            return

        def one_of_many(platform: Platform) -> None:
            try:
                self._on(
                    platform,
                    limits,
                    lambda now: on_progress(now._replace(stage=f"{platform.name}: {now.stage}")),
                )
            except BrokenEnvironment as error:
                self.platform_sweeps.pop(platform.name, None)
                self.notes.append(f"{platform.name}: {error}")

        launchers.at_once(one_of_many, platforms, limits)

    def _on(
        self, platform: Platform, limits: Limits, on_progress: Callable[[Progress], None]
    ) -> None:
        with closing(launchers.launcher_for(self.project, platform.name, limits)) as launcher:
            platform_sweep = PlatformSweep(
                self.project,
                self.evidence,
                launcher,
                platform,
                self.request.pytest_arguments,
                on_progress,
            )
            self.platform_sweeps[platform.name] = platform_sweep
            try:
                self._try(platform_sweep)
            except NoMachine as error:
                platform_sweep.cut_short = "no machine"
                platform_sweep.warnings.append(f"{platform.name}: {error}")
            self.notes += platform_sweep.warnings

    def _try(self, platform_sweep: PlatformSweep) -> None:
        project, name = self.project, platform_sweep.platform.name

        def is_here(waiver: Waiver) -> bool:
            """Before collection the tests' system and Python are not known, and a scope that may hold counts."""
            scope = waiver.scope
            return (
                not scope
                or platform_sweep.platform.in_scope(scope) is not False
                or project.platforms.resolve(scope).name == name
            )

        mine = [waiver for waiver in self.chosen if is_here(waiver)]
        if name in launchers.remote_platforms(
            project
        ):  # Queueing is dear, so it is not done just to see what exists.
            mine = [
                w
                for w in mine
                if name
                in PlatformResolver(project, self.waivers, platform_sweep.platform)
                .required_platforms(w)
                .platforms
            ]
        platform_sweep.collect(mine)
        resolver, matcher = (
            PlatformResolver(project, self.waivers, platform_sweep.platform),
            self.waivers.matcher,
        )
        wanted = [project.tests.rules.canonical(test) for test in self.request.tests]
        asked_whole = any(ids.has_arguments(test) or ids.regexp_of(test) for test in wanted)
        marked = {
            test
            for waiver in mine
            if waiver.mark
            for test in platform_sweep.cases_of(waiver.lookup_key) or ()
        }
        scoped = {waiver.test for waiver in mine if waiver.scope}

        def excuse(test: str) -> str | None:
            for line in matcher.covering(test):
                if line in self.pins and is_here(line):
                    return f"pinned by line {line.line}"
            if (
                wanted
                and not asked_whole
                and test not in marked
                and not any(ids.contains(w, test) or ids.contains(test, w) for w in wanted)
            ):
                return "not asked for"
            return (
                None
                if test in scoped or resolver.is_needed(test, name)
                else "no stage runs it here"
            )

        ready = [
            w
            for w in mine
            if platform_sweep.cases_of(w.lookup_key)
            and name in resolver.required_platforms(w).platforms
        ]
        platform_sweep.run(ready, excuse, matcher, self.first)
