"""Every setting, with its type and default. A key that is not here is an error."""

import re
from dataclasses import dataclass, field
from typing import Literal, NewType

Seconds = NewType("Seconds", float)
Command = NewType("Command", tuple[str, ...])


@dataclass(frozen=True)
class PlatformSettings:
    sm: int | None = None
    gpu: str | None = None
    os: Literal["linux", "macos", "windows"] | None = None
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.python is not None and not re.fullmatch(r"3\.\d+", self.python):
            raise ValueError('python must look like "3.12"')


@dataclass(frozen=True)
class SweepSettings:
    command: Command | None = None
    env: dict[str, str] = field(default_factory=dict)
    timeout: Seconds | None = None
    collect_timeout: Seconds | None = None
    budget: Seconds | None = None
    keep_reasons: tuple[re.Pattern[str], ...] = ()
    hardware_skips: tuple[re.Pattern[str], ...] = ()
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
    severity: dict[str, Literal["error", "warning", "note", "off"]] = field(default_factory=dict)


@dataclass(frozen=True)
class Settings:
    waivers: str | None = None
    test_root: str | None = None
    format: Literal["waives", "plain"] | None = None
    plain_marker: Literal["skip", "xfail"] = "skip"
    preset: Literal["tensorrt-llm"] | None = None
    database: str | None = None
    platforms: tuple[str, ...] = ()
    platform: dict[str, PlatformSettings] = field(default_factory=dict)
    check: CheckSettings = field(default_factory=CheckSettings)
    sweep: SweepSettings = field(default_factory=SweepSettings)
    proof: ProofSettings = field(default_factory=ProofSettings)

    def __post_init__(self) -> None:
        for name in (*self.platforms, *self.platform):
            if not re.fullmatch(r"[^\s/#]+", name):
                raise ValueError(f"the platform name {name!r} cannot be a scope; leave out spaces, / and #")
        if self.platforms and (strays := [name for name in self.platform if name not in self.platforms]):
            raise ValueError(f"[platform.{strays[0]}] describes a platform that is not in `platforms`; add it there")
