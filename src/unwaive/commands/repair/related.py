"""Runs the tests that the plan selects for a fix, to see that it breaks none."""

from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from unwaive.execution import launchers
from unwaive.execution.scratch import Scratch
from unwaive.execution.session import Session
from unwaive.inventory.load import load_waivers
from unwaive.loosening.detector import LooseningDetector
from unwaive.project.project import Project
from unwaive.pytest_driver.launch import Limits
from unwaive.results.outcome import Outcome, Status
from unwaive.selection.plan import Plan
from unwaive.selection.plan import plan as make_plan
from unwaive.util.words import count, join_truncated


class RelatedResult(NamedTuple):
    summary: str = ""
    problem: str = ""


def check(
    copy: Scratch, start: str, platforms: Sequence[str], limits: Limits, arguments: Sequence[str]
) -> RelatedResult:
    """A test that also fails without the fix is not held against it."""
    project, fixed = copy.project, copy.git.commit_of("HEAD")
    plan, watch = make_plan(project, start), LooseningDetector(project)
    for path in (
        path for path in copy.git.changed_since(start) if project.tests.is_test_file(path)
    ):
        for found in watch.since([start], project.tests.id_of(path) or ""):
            return RelatedResult(
                problem=f"a related test was loosened: {str(found).replace(f'{project.root}/', '')}"
            )
    sentences = []
    for platform in platforms:
        if not (names := _names(project, plan, platform)):
            continue
        with closing(launchers.launcher_for(project, platform, limits)) as launcher:
            session = Session(project, launcher, platform, arguments)
            outcomes = _run(session, names)
            failed = {
                outcome.test
                for outcome in outcomes
                if outcome.status.is_failure or outcome.status is Status.BLOCKED
            }
            old = set()
            if failed:
                copy.go_to(start)
                copy.build(launcher, platform)
                before = _run(session, sorted(failed))
                old = {o.test for o in before if o.status is not Status.PASSED}
                copy.go_to(fixed)
                copy.build(launcher, platform)
        if limits.remaining() <= 0:
            return RelatedResult(problem="the budget ran out during the related tests")
        if failed - old:
            return RelatedResult(
                problem=f"it breaks {join_truncated(sorted(failed - old))} on {platform}"
            )
        passed = sum(outcome.status is Status.PASSED for outcome in outcomes)
        aside = f", and {len(failed)} failed with and without the fix" if failed else ""
        sentences.append(f"{count(passed, 'related test')} passed on {platform}{aside}.")
    elsewhere = sorted({stage.platform for stage in plan.stages} - set(platforms))
    sentences += [f"Related tests on {join_truncated(elsewhere)} were not run."] * bool(elsewhere)
    return RelatedResult(" ".join(sentences) or "The plan selects no other test.")


def _names(project: Project, plan: Plan, platform: str) -> list[str]:
    stages = {stage.family: stage for stage in plan.stages if stage.platform == platform}
    if plan.doubts:
        return list(
            dict.fromkeys(
                each.subject
                for stage in stages.values()
                for each in project.matrix.entries_of(stage)
            )
        )
    return list(dict.fromkeys(need.test for family in stages for need in plan.needs[family]))


def _run(session: Session, names: Sequence[str]) -> list[Outcome]:
    project = session.project
    matcher, in_scope = (
        load_waivers(project).list_matcher,
        project.platforms.resolve(session.platform).in_scope,
    )
    tests, broken = session.cases([name for name in names if not matcher.deciding(name, in_scope)])
    outcomes = broken + session.once(
        [test for test in tests if not matcher.deciding(test, in_scope)]
    )
    return [outcome for outcome in outcomes if outcome.status is not Status.XFAILED]
