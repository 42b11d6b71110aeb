"""Every setting, with its type and default. A key that is not here is an error."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NewType

from unwaive.util.patterns import Pattern

Seconds = NewType("Seconds", float)
Url = NewType("Url", str)
Command = NewType("Command", tuple[str, ...])


# Faults of the device or the cluster. Out of memory and illegal accesses are nearly always the code's.
_INFRASTRUCTURE = (
    "cudaErrorMapBufferObjectFailed",
    "cudaErrorNvlinkUncorrectable",
    "CUDA_ERROR_SYSTEM_NOT_READY",
    "CUDA_ERROR_ECC_UNCORRECTABLE",
    "CUDA_ERROR_DEVICE_UNAVAILABLE",
    "CUDA_ERROR_UNKNOWN: 999",
    "mapping of buffer object failed",
    "uncorrectable NVLink error",
    "uncorrectable ECC error",
    "has fallen off the bus",
    "GPU is lost",
    "Unable to determine the device handle for GPU",
    "RmInitAdapter failed",
    "Failed to initialize NVML",
    "couldn't communicate with the NVIDIA driver",
    "no CUDA-capable device is detected",
    "CUDA unknown error",
    "is/are busy or unavailable",
    "AgentOfflineException",
    "is no longer active",
    "Slurm backup controller in standby mode",
)


@dataclass(frozen=True)
class SlurmSettings:
    partition: str | None = None
    constraint: str | None = None
    gpus: int = 0
    gpu_type: str | None = None
    options: tuple[str, ...] = ()
    wait: Seconds = Seconds(3600)


@dataclass(frozen=True)
class PlatformSettings:
    sm: int | None = None
    gpu: str | None = None
    os: Literal["linux", "macos", "windows"] | None = None
    python: str | None = None
    slurm: SlurmSettings | None = None
    env: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.python is not None and not re.fullmatch(r"3\.\d+", self.python):
            raise ValueError('python must look like "3.12"')


@dataclass(frozen=True)
class StageSettings:
    name: str
    platform: str
    list: str | None = None
    shards: int = 1
    gpus: int = 1
    when: Literal["pre-merge", "post-merge", "on-demand"] = "pre-merge"
    match: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w.+\[\]-]+", self.name):
            raise ValueError(
                f"the stage name {self.name!r} may hold only letters, digits and -+_.[]"
            )
        if not (1 <= self.shards <= 1000 and self.gpus >= 0):
            raise ValueError(f"{self.name} needs from 1 to 1000 shards, and 0 or more gpus")

    @property
    def names(self) -> tuple[str, ...]:
        return (
            tuple(f"{self.name}-{shard + 1}" for shard in range(self.shards))
            if self.shards > 1
            else (self.name,)
        )


@dataclass(frozen=True)
class PlanSettings:
    ignore: tuple[str, ...] = ("*.md", "LICENSE*", "*CODEOWNERS", "*.gitignore")


@dataclass(frozen=True)
class BotSettings:
    word: str = "/bot"
    multi_gpu_label: str = "ci: full pre-merge approved"
    post_merge_label: str = "ci: post-merge approved"
    allow: tuple[str, ...] = ()
    approvers: tuple[str, ...] = ()
    check: str = "unwaive/tests"
    pipeline: Command | None = None
    pass_flags: tuple[str, ...] | None = None
    run_forks: bool = False
    triggers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    backend_paths: dict[str, tuple[str, ...]] = field(default_factory=dict)
    budget: Seconds = Seconds(5 * 3600)
    poll: Seconds = Seconds(30)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[/@!]?[\w-]+", self.word):
            raise ValueError('word must be one word, such as "/bot"')
        for flag in (
            flag for flag in self.pass_flags or () if not re.fullmatch(r"--\w[\w-]*=?", flag)
        ):
            raise ValueError(
                f'pass_flags cannot hold {flag!r}; write "--name", or "--name=" if it takes a value'
            )


@dataclass(frozen=True)
class ForgeSettings:
    kind: Literal["github", "gitea"] | None = None
    url: Url | None = None
    api: Url | None = None
    repository: str | None = None
    token_env: str = "GITHUB_TOKEN"
    login: str | None = None

    def __post_init__(self) -> None:
        if self.repository and not re.fullmatch(r"[\w.-]+/[\w.-]+", self.repository):
            raise ValueError('repository must look like "owner/name"')


@dataclass(frozen=True)
class SweepSettings:
    command: Command | None = None
    env: dict[str, str] = field(default_factory=dict)
    timeout: Seconds | None = None
    collect_timeout: Seconds | None = None
    budget: Seconds | None = None
    keep_reasons: tuple[Pattern, ...] = ()
    hardware_skips: tuple[Pattern, ...] = ()
    neighbours: bool = False


@dataclass(frozen=True)
class ProofSettings:
    confidence: float = 0.95
    min_passes: int = 1
    max_passes: int = 300

    def __post_init__(self) -> None:
        if not 0 < self.confidence < 1:
            raise ValueError("confidence must lie between 0 and 1, such as 0.95")
        if not 1 <= self.min_passes <= self.max_passes:
            raise ValueError("min_passes must be at least 1 and at most max_passes")


@dataclass(frozen=True)
class CheckSettings:
    sorted: bool | None = None
    max_age: Seconds | None = None
    severity: dict[str, Literal["error", "warning", "note", "off"]] = field(default_factory=dict)


@dataclass(frozen=True)
class ReviewSettings:
    passes: int | None = None
    title_prefix: str | None = None
    title_pattern: Pattern | None = None

    def __post_init__(self) -> None:
        if self.passes is not None and self.passes < 1:
            raise ValueError("passes must be at least 1")


@dataclass(frozen=True)
class ResultsSettings:
    ref: str | None = None
    remote: str = "origin"
    infrastructure: tuple[Pattern, ...] | None = None

    def __post_init__(self) -> None:
        if self.ref and not re.fullmatch(
            r"refs/(?!heads/|tags/|remotes/)[\w-]+(/[\w-]+)+", self.ref
        ):
            raise ValueError('ref must be neither a branch nor a tag; write "refs/unwaive/results"')
        if self.remote.startswith("-"):
            raise ValueError("remote must be the name or URL of a git remote")

    @cached_property
    def signatures(self) -> tuple[Pattern, ...]:
        stated = self.infrastructure
        return (
            tuple(Pattern(each, ignores_case=True) for each in _INFRASTRUCTURE)
            if stated is None
            else stated
        )


@dataclass(frozen=True)
class TrackerSettings:
    kind: Literal["github", "gitea", "jira", "command"]
    url: Url
    api: Url | None = None
    token_env: str | None = None
    user: str | None = None
    command: Command | None = None

    def __post_init__(self) -> None:
        if (self.kind == "command") != bool(self.command):
            raise ValueError('`command` and kind = "command" go together')


@dataclass(frozen=True)
class BuildSettings:
    command: Command | None = None
    timeout: Seconds = Seconds(7200)


@dataclass(frozen=True)
class RepairSettings:
    command: Command | None = None
    attempts: int = 3
    budget: Seconds = Seconds(7200)

    def __post_init__(self) -> None:
        if self.attempts < 1:
            raise ValueError("attempts must be at least 1")


@dataclass(frozen=True)
class Settings:
    waivers: str | None = None
    test_root: str | None = None
    format: Literal["waives", "plain"] | None = None
    marks: bool | None = None
    plain_marker: Literal["skip", "xfail"] = "skip"
    preset: Literal["tensorrt-llm"] | None = None
    database: str | None = None
    platforms: tuple[str, ...] = ()
    platform: dict[str, PlatformSettings] = field(default_factory=dict)
    stage: tuple[StageSettings, ...] = ()
    test_lists: tuple[str, ...] = ()
    qa: dict[str, tuple[str, ...]] = field(default_factory=dict)
    durations: str | None = None
    plan: PlanSettings = field(default_factory=PlanSettings)
    bot: BotSettings = field(default_factory=BotSettings)
    review: ReviewSettings = field(default_factory=ReviewSettings)
    results: ResultsSettings = field(default_factory=ResultsSettings)
    tracker: tuple[TrackerSettings, ...] = ()
    build: BuildSettings = field(default_factory=BuildSettings)
    repair: RepairSettings = field(default_factory=RepairSettings)
    forge: ForgeSettings = field(default_factory=ForgeSettings)
    check: CheckSettings = field(default_factory=CheckSettings)
    sweep: SweepSettings = field(default_factory=SweepSettings)
    proof: ProofSettings = field(default_factory=ProofSettings)

    def __post_init__(self) -> None:
        for name in (*self.platforms, *self.mentioned_platforms):
            if not re.fullmatch(r"[^\s/#]+", name):
                raise ValueError(
                    f"the platform name {name!r} cannot be a scope; leave out spaces, / and #"
                )
        if self.platforms and (
            strays := [name for name in self.mentioned_platforms if name not in self.platforms]
        ):
            raise ValueError(
                f"the settings describe a platform {strays[0]} that is not in `platforms`; add it there"
            )
        names = Counter(name for stage in self.stage for name in stage.names)
        for name in (name for name, times in names.items() if times > 1):
            raise ValueError(f"two stages are named {name}; rename one")

    @property
    def mentioned_platforms(self) -> tuple[str, ...]:
        of_qa = (name for names in self.qa.values() for name in names)
        return tuple(
            dict.fromkeys([*self.platform, *(stage.platform for stage in self.stage), *of_qa])
        )
