"""How to ask CI for stages, and the labels that a request needs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from unwaive.matrix.stages import Stage, fits
from unwaive.settings.schema import BotSettings


def patterns_for(wanted: Iterable[Stage], inventory: Sequence[Stage]) -> list[str]:
    """A test may move between shards, so `Family-*` is best; but not where it would take in another family too."""
    families = defaultdict(list)
    for stage in wanted:
        families[stage.family].append(stage.name)
    patterns = []
    for family, names in families.items():
        is_exact = {stage.name for stage in inventory if fits(f"{family}-*", stage.name)} == set(
            names
        )
        patterns += [f"{family}-*"] if is_exact else names
    return patterns


def run_comment(
    flag: str, wanted: Sequence[Stage], inventory: Sequence[Stage], settings: BotSettings
) -> str:
    return f"{settings.word} run" + (
        f' {flag} "{", ".join(patterns_for(wanted, inventory))}"' if wanted else ""
    )


def labels_for(
    stages: Iterable[Stage], settings: BotSettings, *, all_post_merge: bool = False
) -> list[str]:
    needed = [settings.multi_gpu_label] * any(stage.gpus > 1 for stage in stages)
    return list(filter(None, needed + [settings.post_merge_label] * all_post_merge))
