"""How to ask CI for stages, and the labels that a request needs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from unwaive.matrix.stages import Stage, fits
from unwaive.settings.schema import BotSettings


def patterns_for(wanted: Iterable[Stage], inventory: Sequence[Stage]) -> list[str]:
    """Patterns that pick exactly the wanted stages from the inventory.

    A test may move between shards, so `Family-*` is best, unless it takes in other stages too.
    """
    families = defaultdict(list)
    for stage in wanted:
        families[stage.family].append(stage.name)
    patterns = []
    for family, names in families.items():
        pattern = f"{family}-*"
        picked = {stage.name for stage in inventory if fits(pattern, stage.name)}
        if picked == set(names):
            patterns.append(pattern)
        else:
            patterns += names
    return patterns


def run_comment(
    flag: str, wanted: Sequence[Stage], inventory: Sequence[Stage], settings: BotSettings
) -> str:
    """The comment that asks for these stages by this flag, or with none for the usual run."""
    command = f"{settings.word} run"
    if not wanted:
        return command
    patterns = ", ".join(patterns_for(wanted, inventory))
    return f'{command} {flag} "{patterns}"'


def labels_for(
    stages: Iterable[Stage], settings: BotSettings, *, all_post_merge: bool = False
) -> list[str]:
    """The labels that a pull request must have before it may run these stages."""
    labels = []
    if settings.multi_gpu_label and any(stage.gpus > 1 for stage in stages):
        labels.append(settings.multi_gpu_label)
    if settings.post_merge_label and all_post_merge:
        labels.append(settings.post_merge_label)
    return labels
