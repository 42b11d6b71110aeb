"""Joins stages and QA settings to the blocks that they select."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from unwaive.matrix.platforms import Platforms
from unwaive.matrix.stages import Stage
from unwaive.matrix.table import AssignedBlock
from unwaive.matrix.testlists import EVERYTHING, Block, Entry, TestList


def stage_groups(
    stages: Sequence[Stage], lists: Iterable[TestList], root: Path
) -> list[AssignedBlock]:
    groups = [AssignedBlock(block) for listed in lists for block in listed.blocks]
    by_source: dict[str | Path | None, list[AssignedBlock]] = defaultdict(list)
    for group in groups:
        by_source[group.block.path].append(group)
        by_source[group.block.context or group.block.path.stem].append(group)
    whole = AssignedBlock(
        Block(root, 0, None, [], [Entry(EVERYTHING)]),
        [stage for stage in stages if not stage.source],
    )
    for stage in stages:
        own = by_source.get(stage.source) or by_source[root / stage.source] if stage.source else []
        for group in own:
            group.stages += [stage] * group.block.applies(stage.query)
        # CI asks the machine for its GPU's name. If no block knows the name guessed here, the guess is wrong.
        if "gpu" in stage.query and not any(
            group.block.applies({"gpu": stage.query["gpu"]}) for group in own
        ):
            for group in own:
                if group.block.applies(
                    {key: value for key, value in stage.query.items() if key != "gpu"}
                ):
                    group.gap = f"the GPU of {stage.name} is not known; set `gpu` under [platform.{stage.platform}]"
    return groups + [whole] * bool(whole.stages)


def assign_qa(
    groups: Iterable[AssignedBlock],
    stated: Mapping[str, Sequence[str]],
    is_qa: Callable[[Path], bool],
    fleet: Platforms,
    root: Path,
) -> None:
    for group in groups:
        path = group.block.path
        spellings = (path.stem, *("/".join(path.parts[cut:]) for cut in range(len(path.parts))))
        matching = [
            names
            for key, names in stated.items()
            if any(fnmatchcase(each, key) for each in spellings)
        ]
        group.is_qa = path != root and bool(matching or is_qa(path))
        if not group.is_qa:
            continue
        platforms = [
            fleet.resolve(name)
            for name in dict.fromkeys(name for names in matching for name in names)
        ]
        # Only a stated GPU name can rule a platform out.
        group.qa_platforms = [
            p.name for p in platforms if not p.gpu or group.block.applies({"gpu": p.gpu})
        ]
        if not matching:
            group.gap = f'the platforms of {path.name} are not known; add "{path.name}" = [PLATFORMS] under [qa]'
