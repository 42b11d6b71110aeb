"""The stages that a `run` command asks for."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from unwaive.bot.grammar import BadCommand, BotCommand
from unwaive.ci_conventions import BROAD_STAGE_PATTERNS
from unwaive.inventory.load import load_waivers
from unwaive.matrix import requests
from unwaive.matrix.stages import Stage
from unwaive.project.project import Project
from unwaive.selection.plan import plan as make_plan
from unwaive.selection.set_cover import Costs, cheapest
from unwaive.util.words import did_you_mean


class StageChoice(NamedTuple):
    stages: list[Stage]
    labels: list[str]
    left_out: int = 0  # because the change cannot affect them


def select(project: Project, command: BotCommand, base: str | None) -> StageChoice:
    """The steps come in the reference's order. Without `base` the change is not known, and plays no part."""
    matrix, settings = project.matrix, project.settings.bot
    if matrix.unread_tables and command.stage_list is None:
        raise BadCommand(f"{matrix.unread_tables[0]}, so name the stages with --stage-list")
    changed = _changed(project, base)

    def having(test: Callable[[Stage], object]) -> set[str]:
        return {stage.name for stage in matrix.stages if test(stage)}

    def named(patterns: Sequence[str] | None) -> set[str]:
        return {stage.name for pattern in patterns or () for stage in matrix.named(pattern)}

    several = having(lambda stage: stage.gpus > 1 and stage.when == "pre-merge")
    later = having(lambda stage: stage.when == "post-merge")
    chosen = having(lambda stage: stage.runs_by_default)
    for pattern, stages in settings.triggers.items():
        chosen |= (
            named(stages) - later if any(fnmatchcase(path, pattern) for path in changed) else set()
        )
    if command.post_merge:
        chosen |= several | later
    if command.skip_test:
        chosen &= having(lambda stage: stage.checks_package)
    if command.add_multi_gpu_test:
        chosen |= several
    if command.only_multi_gpu_test:
        chosen = (
            later & having(lambda stage: stage.gpus > 1) if command.post_merge else set(several)
        )
    if command.disable_multi_gpu_test:
        chosen -= several
    if (platforms := command.gpu_type) is not None:
        _require_known(platforms, {stage.platform for stage in matrix.stages}, "GPU type")
        chosen &= having(lambda stage: stage.platform in platforms)
    if command.test_backend is not None:
        backends = [name.lower() for name in command.test_backend]
        _require_known(
            backends, {stage.backend for stage in matrix.stages if stage.backend}, "backend"
        )
        chosen &= having(lambda stage: stage.backend in (None, *backends))
    for backend, patterns in settings.backend_paths.items():
        if changed and all(
            any(fnmatchcase(path, pattern) for pattern in patterns) for path in changed
        ):
            chosen -= {
                stage.name for stage in matrix.stages if stage.backend not in (None, backend)
            }
    eligible = len(chosen)
    if command.stage_list is not None:
        chosen, eligible = named(command.stage_list), 0
    elif base and not command.disable_cbts:
        chosen = _affected(project, base, chosen)
    left_out = max(eligible - len(chosen), 0)
    chosen |= named(command.extra_stage)
    if "--debug" in command.passed_on and (command.stage_list is None or len(chosen) != 1):
        raise BadCommand("--debug needs exactly one stage in --stage-list")

    found = [stage for stage in matrix.stages if stage.name in chosen]
    asked = [
        re.sub(r"\*+", "*", each)
        for each in (*(command.stage_list or ()), *(command.extra_stage or ()))
    ]
    is_broad = command.post_merge or any(pattern in BROAD_STAGE_PATTERNS for pattern in asked)
    return StageChoice(
        found, requests.labels_for(found, settings, all_post_merge=is_broad), left_out
    )


def _changed(project: Project, base: str | None) -> list[str]:
    if not base:
        return []
    repository = project.repository
    return [
        path.relative_to(repository.root).as_posix()
        for path in repository.changed_since(repository.merge_base(base))
    ]


def _require_known(names: Sequence[str], known: set[str], what: str) -> None:
    for name in (name for name in names if name not in known):
        raise BadCommand(
            f"no stage has the {what} {name}"
            + (did_you_mean(name, known) or f"; there are {sorted(known)}")
        )


def _affected(project: Project, base: str, eligible: set[str]) -> set[str]:
    """Selection by change only ever subtracts."""
    plan, matrix = make_plan(project, base), project.matrix
    if plan.doubts:
        return eligible
    families = {stage.family for stage in matrix.stages if stage.name in eligible}
    needs = {
        need._replace(families=need.families & families)
        for each in plan.needs.values()
        for need in each
    }
    kept = cheapest(
        [need for need in needs if need.families],
        Costs(matrix, load_waivers(project, missing_ok=True).list_matcher),
        (),
    )
    return {
        stage.name for stage in matrix.stages if stage.name in eligible and stage.family in kept
    }
