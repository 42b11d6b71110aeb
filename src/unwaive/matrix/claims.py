"""What a platform's name and settings say of its machines, in the terms of `MachineFacts`."""

import re
from typing import NamedTuple

from unwaive.matrix.gpus import words_of
from unwaive.matrix.platforms import Platform, traits_in

CPYTHON = "cpython"
_SYSTEMS = {
    "linux": re.compile(r"\b(linux|ubuntu|debian|fedora|centos|rhel|alpine)\b"),
    "macos": re.compile(r"\b(macos|mac|osx|darwin)\b"),
    "windows": re.compile(r"\b(windows|win|win32|win64)\b"),
}
_ARCHITECTURES = {
    "ARM": re.compile(r"\b(arm|arm64|armv\d\w*|aarch64)\b"),
    "x86": re.compile(r"\b(x86|x64|amd64|i[36]86)\b"),
    "PowerPC": re.compile(r"\b(ppc|powerpc)(64)?(le)?\b"),
    "s390x": re.compile(r"\bs390x?\b"),
    "RISC-V": re.compile(r"\briscv(64)?\b"),
}
_IMPLEMENTATION = re.compile(r"\b(?P<name>cpython|pypy|graalpy)(3 ?(?P<minor>\d+)?)?\b")


class Claims(NamedTuple):
    """What a platform's machines are said to be. An empty field is left open."""

    system: str  # as a trait: `macos`
    python: str  # such as "3.12"
    implementation: str
    architecture: str  # as `architecture_in` gives it


def claims_of(platform: Platform) -> Claims:
    """Traits win over the other words of the name. A plain `py312` in a name means CPython."""
    name = " ".join(words_of(platform.name))
    python = platform.traits.get("python", "").replace("py3", "3.", 1)
    implementation = CPYTHON if "python" in traits_in(platform.name) else ""
    if named := _IMPLEMENTATION.search(name):
        implementation = named["name"]
        if named["minor"] and not python:
            python = f"3.{named['minor']}"
    return Claims(
        system=platform.traits.get("os") or _only_match(_SYSTEMS, name),
        python=python,
        implementation=implementation,
        architecture=architecture_in(name),
    )


def unchecked_words(platform: Platform) -> set[str]:
    """The words of its name that claim nothing, such as `nightly`."""
    words = platform.name.split("-")
    return {word for word in words if not any(claims_of(Platform(word, traits_in(word))))}


def architecture_in(name: str) -> str:
    """The family of processors in a platform's name or in `platform.machine()`, if any."""
    return _only_match(_ARCHITECTURES, " ".join(words_of(name)))


def _only_match(patterns: dict[str, re.Pattern[str]], text: str) -> str:
    matching = [key for key, pattern in patterns.items() if pattern.search(text)]
    return matching[0] if len(matching) == 1 else ""
