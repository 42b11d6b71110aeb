"""What a stage's name says about it."""

import re

from unwaive.matrix.stages import Stage
from unwaive.presets.tensorrt_llm.stage_tables import StageRow

_BACKENDS = ("PyTorch", "TensorRT", "CPP", "Triton", "FMHA", "AutoDeploy", "Generic", "Verl")
_TRIGGERS = {"-DeepSeek-": "deepseek", "-GptOss-": "gpt_oss"}
# What the machines call their GPUs, where the lists rely on that and the platform's name does not show it.
_PROBED_NAMES = {
    "B200_PCIe": "B100 B200",
    "B300": "GB110 B300",
    "DGX_B300": "GB110 B300",
    "GB300": "GB110 GB300",
}


def platform_in(name: str) -> str:
    return name.partition("-")[0]


def stage_of(row: StageRow, gpu: str | None) -> Stage:
    name, platform = row.name, platform_in(row.name)
    backend = next((word.lower() for word in _BACKENDS if f"-{word}-" in name), None)
    count = int(found[1]) if (found := re.search(r"-(\d{1,6})_GPUs", name)) else row.gpus
    query = {
        "stage": "post_merge" if "Post-Merge" in name else "pre_merge",
        "auto_trigger": next(
            (value for word, value in _TRIGGERS.items() if word in name), "others"
        ),
        "orchestrator": "ray" if "-Ray-" in name else "mpi",
        "cpu": "aarch64" if row.is_arm else "x86_64",
    }
    if backend:
        query["backend"] = backend
    if platform == "CPU":
        count, query["linux_distribution_name"] = 0, "ubuntu"
    else:
        query["gpu"] = platform if row.uses_sbatch else gpu or _PROBED_NAMES.get(platform, platform)
    query["system_gpu_count"] = str(count)
    when = "on-demand" if "-OnDemand-" in name else query["stage"].replace("_", "-")
    return Stage(
        name,
        platform,
        row.context,
        query,
        row.shard,
        row.shards,
        count,
        row.nodes,
        when,
        backend,
        "SanityCheck" in name,
    )
