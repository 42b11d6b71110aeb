"""Which platform this machine is."""

import os
import re
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from platform import machine
from typing import NamedTuple, Protocol

from unwaive.matrix.platforms import UNNAMED, Platform, Platforms, traits_in

PLATFORM_VARIABLE = "UNWAIVE_PLATFORM"


class Scoped(Protocol):
    """A waiver, or an entry of a test list."""

    @property
    def scope(self) -> str | None: ...


class Gpu(NamedTuple):
    name: str
    sm: str


def traits(
    system: str = sys.platform, python: tuple[int, int] = sys.version_info[:2]
) -> dict[str, str]:
    name = {"darwin": "macos", "win32": "windows", "cygwin": "windows"}.get(system, system)
    return {"os": name, "python": f"py{python[0]}{python[1]}"}


@cache
def first_gpu() -> Gpu | None:
    """CUDA's device 0, from nvidia-smi: importing a framework to ask would take seconds and claim the device."""
    command = ["nvidia-smi", "--query-gpu=compute_cap,name", "--format=csv,noheader"]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    if visible in ("", "-1"):
        return None
    # nvidia-smi cannot select a MIG slice, and a slice has the SM of its card.
    if visible != "0" and not visible.startswith("MIG-"):
        command.append(f"--id={visible}")
    try:
        output = subprocess.run(
            command, capture_output=True, text=True, timeout=20, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    capability, _, name = output.strip().partition("\n")[0].partition(",")
    digits = capability.strip().replace(".", "")
    return Gpu(name.strip(), f"sm{digits}") if digits.isdigit() else None


def identify(fleet: Platforms, name: str | None, entries: Iterable[Scoped] = ()) -> Platform:
    """The named platform, or else the one declared platform that fits this machine, or else an unnamed one."""
    name = name or os.environ.get(PLATFORM_VARIABLE, "").strip()
    if name:
        platform = fleet.resolve(name)
    else:
        fitting = [
            platform
            for platform in fleet.declared.values()
            if _fits(platform, len(fleet.declared) == 1)
        ]
        if len(fitting) > 1:  # Such as linux and linux-arm.
            fitting = [each for each in fitting if _is_arm(each.name) == _is_arm(machine())]
        platform = fitting[0] if len(fitting) == 1 else Platform(UNNAMED)
    # Asking for the GPU takes a while, so that is done only if one of the entries depends on it.
    scopes = {entry.scope for entry in entries if entry.scope}
    needs_sm = any("sm" in traits_in(scope) for scope in scopes)
    if needs_sm and "sm" not in platform.traits and (gpu := first_gpu()):
        return platform.with_traits({"sm": gpu.sm})
    return platform


def _is_arm(name: str) -> bool:
    return re.search(r"\b(arm|arm64|aarch64)\b", name.lower()) is not None


def _fits(platform: Platform, is_only: bool) -> bool:
    """A platform of which nothing is known fits only when there is no other."""
    here = traits()
    if platform.gpu or "sm" in platform.traits:
        gpu = first_gpu()
        if not gpu or (platform.gpu and platform.gpu.lower() not in gpu.name.lower()):
            return False
        here["sm"] = gpu.sm
    described = bool(platform.gpu or platform.traits)
    return (described or is_only) and all(
        here[kind] == value for kind, value in platform.traits.items()
    )
