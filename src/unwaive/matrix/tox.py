"""The Pythons and systems that a project's tox environments run on."""

import configparser
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from unwaive.matrix.claims import claims_of
from unwaive.matrix.platforms import Platform
from unwaive.util.tree import Tree

_LIST_KEYS = ("env_list", "envlist")
_PYTHON = re.compile(
    r"(?P<other>pypy|graalpy)(-?3\.?(?P<other_minor>\d*))?"
    r"|((py|c?python)3\.?|3\.)(?P<minor>\d{1,2})(\.\d+)?t?"
)
_ENVIRONMENT = re.compile(r"(?:\{[^{}]*\}|[^\s,{}])+")
_GROUP = re.compile(r"\{([^{}]*)\}")
_RANGE = re.compile(r"(?P<first>\d{0,3})-(?P<last>\d{0,3})")
_OPEN_RANGE = range(10, 15)  # stands in for the ends that `py3{10-}` and `py3{-13}` leave to tox
_MAX_SPELLINGS = 256


def tox_platforms(root: Path, tree: Tree) -> list[str]:
    """The Pythons if tox names several, and likewise the systems."""
    factors = [factor for name in _environments(root, tree) for factor in _factors(name)]
    pythons = list(dict.fromkeys(filter(None, map(python_name, factors))))
    if len(pythons) == 1 and not pythons[0].startswith("py3") and {"py", "py3"} & set(factors):
        pythons.insert(0, "cpython")
    named_systems = (claims_of(Platform(factor)).system for factor in factors)
    systems = list(dict.fromkeys(filter(None, named_systems)))
    return [name for names in (pythons, systems) if len(names) > 1 for name in names]


def python_name(spelling: str) -> str:
    """`py312` or `pypy310` for a Python as tox and nox spell it; empty for anything else."""
    python = _PYTHON.fullmatch(spelling)
    if not python:
        return ""
    if not python["other"]:
        return f"py3{python['minor']}"
    digits = f"3{python['other_minor']}" if python["other_minor"] else ""
    return python["other"] + digits


def _environments(root: Path, tree: Tree) -> Iterator[str]:
    """The names in each file's list of environments, with their braces."""

    def text_of(name: str) -> str:
        return (tree.read(root / name) or b"").decode("utf-8-sig", errors="replace")

    in_pyproject = _table(_table(_toml(text_of("pyproject.toml")), "tool"), "tox")
    lists = [
        _list_in_ini(text_of("tox.ini"), "tox"),
        _list_in_ini(text_of("setup.cfg"), "tox:tox"),
        _list_in_ini(str(in_pyproject.get("legacy_tox_ini", "")), "tox"),
    ]
    for table in (in_pyproject, _toml(text_of("tox.toml"))):
        lists += [_as_text(table.get(key, "")) for key in _LIST_KEYS]
    for text in lists:
        yield from _ENVIRONMENT.findall(text)


def _list_in_ini(text: str, section: str) -> str:
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, inline_comment_prefixes=("#",)
    )
    try:
        parser.read_string(text)
    except configparser.Error:
        return ""  # tox does not run it either.
    return " ".join(parser.get(section, key, fallback="") for key in _LIST_KEYS)


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return {}


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    table = parent.get(key)
    return table if isinstance(table, dict) else {}


def _as_text(value: object) -> str:
    """A TOML list of environments with the same factors in the INI form."""
    match value:
        case list():
            return " ".join(map(_as_text, value))
        case {"prefix": prefix, **ends}:
            return f"{prefix}{{{ends.get('start', '')}-{ends.get('stop', '')}}}"
        case {"product": groups}:
            return _as_text(groups)
    return str(value)


def _factors(name: str) -> list[str]:
    """The factors of all that a generative name stands for: `py{310,311}-a` has three."""
    factors: list[str] = []
    # Dashes outside braces part it first, which saves multiplying the groups.
    for part in re.split(r"-(?![^{]*\})", name):
        spellings = [part]
        while spellings and len(factors) + len(spellings) < _MAX_SPELLINGS:
            spelling = spellings.pop(0)
            if group := _GROUP.search(spelling):
                start = spelling[: group.start()]
                end = spelling[group.end() :]
                spellings += [start + choice + end for choice in _choices(group[1])]
            else:
                factors += spelling.split("-")
    return factors


def _choices(group: str) -> Iterator[str]:
    for choice in map(str.strip, group.split(",")):
        if ends := _RANGE.fullmatch(choice):
            first = int(ends["first"] or _OPEN_RANGE[0])
            last = int(ends["last"] or _OPEN_RANGE[-1])
            numbers = range(min(first, last), max(first, last) + 1)
            yield from map(str, numbers[: _MAX_SPELLINGS // 2])
        else:
            yield choice
