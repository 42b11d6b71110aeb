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
_SYSTEMS = {"darwin": "macos", "win32": "windows", "cygwin": "windows"}


class Scoped(Protocol):
    """A waiver, or an entry of a test list."""

    @property
    def scope(self) -> str | None: ...


class Gpu(NamedTuple):
    """A GPU as nvidia-smi reports it."""

    name: str
    sm: str  # its compute capability, as a trait: `sm90`


def traits(
    system: str = sys.platform, python: tuple[int, int] = sys.version_info[:2]
) -> dict[str, str]:
    """The traits for a `sys.platform` and a Python version; by default, this process's."""
    major, minor = python
    return {"os": _SYSTEMS.get(system, system), "python": f"py{major}{minor}"}


@cache
def first_gpu() -> Gpu | None:
    """CUDA's device 0. Importing a framework to ask would take seconds, and claim the device."""
    command = ["nvidia-smi", "--query-gpu=compute_cap,name", "--format=csv,noheader"]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    if visible in ("", "-1"):
        return None
    # nvidia-smi cannot select a MIG slice, and a slice has the SM of its card.
    if visible != "0" and not visible.startswith("MIG-"):
        command.append(f"--id={visible}")
    try:
        output = subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return None
    first_line = output.strip().partition("\n")[0]
    capability, _, name = first_line.partition(",")
    digits = capability.strip().replace(".", "")
    return Gpu(name.strip(), f"sm{digits}") if digits.isdigit() else None


def identify(platforms: Platforms, name: str | None, entries: Iterable[Scoped] = ()) -> Platform:
    """The named platform, or else the one declared platform that fits, or else an unnamed one."""
    name = name or os.environ.get(PLATFORM_VARIABLE, "").strip()
    platform = platforms.resolve(name) if name else _fitting_platform(platforms)
    # Asking for the GPU takes a while, so that is done only if one of the entries depends on it.
    scopes = {entry.scope for entry in entries if entry.scope}
    needs_sm = any("sm" in traits_in(scope) for scope in scopes)
    if needs_sm and "sm" not in platform.traits and (gpu := first_gpu()):
        return platform.with_traits({"sm": gpu.sm})
    return platform


def _fitting_platform(platforms: Platforms) -> Platform:
    declared = list(platforms.declared.values())
    if len(declared) > 1:  # One of which nothing is known fits only when there is no other.
        declared = [platform for platform in declared if platform.gpu or platform.traits]
    fitting = list(filter(_fits, declared))
    if len(fitting) > 1:  # Such as linux and linux-arm.
        fitting = [platform for platform in fitting if _is_arm(platform.name) == _is_arm(machine())]
    return fitting[0] if len(fitting) == 1 else Platform(UNNAMED)


def _is_arm(name: str) -> bool:
    return re.search(r"\b(arm|arm64|aarch64)\b", name.lower()) is not None


def _fits(platform: Platform) -> bool:
    here = traits()
    if platform.gpu or "sm" in platform.traits:
        gpu = first_gpu()
        if not gpu or (platform.gpu and platform.gpu.lower() not in gpu.name.lower()):
            return False
        here["sm"] = gpu.sm
    return all(here[kind] == value for kind, value in platform.traits.items())
