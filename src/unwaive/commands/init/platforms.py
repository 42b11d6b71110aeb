"""The platforms that a project's own CI, tox and nox files name."""

from pathlib import Path
from typing import NamedTuple

from unwaive.matrix.actions import ci_platforms, jobs_of
from unwaive.matrix.claims import CPYTHON
from unwaive.matrix.nox import nox_platforms
from unwaive.matrix.tox import python_name, tox_platforms
from unwaive.util.tree import Tree


class FoundPlatforms(NamedTuple):
    """Their names, where they were read, and what could not be read."""

    names: list[str]
    sources: list[str]
    unread: list[str]


def find_platforms(folder: Path) -> FoundPlatforms:
    of_nox = nox_platforms(folder, Tree())
    by_source = {
        "GitHub Actions": ci_platforms(folder),
        "tox": tox_platforms(folder, Tree()),
        "nox": list(filter(python_name, of_nox)),
    }
    locally = list(dict.fromkeys([*by_source["tox"], *by_source["nox"]]))
    pythons = list(filter(is_python, locally))
    machines = by_source["GitHub Actions"] or [name for name in locally if name not in pythons]
    sources = [source for source, names in by_source.items() if names]
    names = _most_specific(_with_pythons(machines, pythons))
    unread = [f"the machines of {job.title}" for job in jobs_of(folder) if not job.is_machine_known]
    unread += [name for name in of_nox if not python_name(name)]
    return FoundPlatforms(names, sources, list(dict.fromkeys(unread)))


def is_python(word: str) -> bool:
    """Whether this word of a platform's name is its Python."""
    return bool(python_name(word)) or word == CPYTHON


def _with_pythons(machines: list[str], pythons: list[str]) -> list[str]:
    """A machine that names no Python runs them all. Otherwise the missing ones are added."""
    words = [word for name in machines for word in name.split("-")]
    named = list(filter(is_python, words))
    if machines and pythons and not named:
        return [f"{machine}-{python}" for machine in machines for python in pythons]
    missing = [python for python in pythons if not any(_covers(word, python) for word in named)]
    return [*machines, *missing]


def _covers(named: str, python: str) -> bool:
    """`pypy311` is the `pypy` that tox means, and any `py3N` its plain Python."""
    if python == CPYTHON:
        return named.startswith(("py3", CPYTHON))
    return named == python or (not python.startswith("py3") and named.startswith(python))


def _most_specific(names: list[str]) -> list[str]:
    """No machine would call itself `linux` where it can be `linux-py312`."""
    without_python = {name.rpartition("-")[0] for name in names if is_python(name.split("-")[-1])}
    return [name for name in names if name not in without_python and not _is_vague(name, names)]


def _is_vague(name: str, names: list[str]) -> bool:
    """Whether its Python has no version, and the same machine runs several that have one."""
    machine, _, python = name.rpartition("-")
    siblings = (other.rpartition("-") for other in names if other != name)
    versions = [word for start, _, word in siblings if start == machine and _covers(word, python)]
    return python in (CPYTHON, "pypy") and len(versions) > 1
