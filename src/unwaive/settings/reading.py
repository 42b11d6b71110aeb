"""Finds the settings and checks them against the schema."""

import dataclasses
import math
import os
import re
import shlex
import tomllib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

from unwaive.settings.schema import Command, Seconds, Settings, Url
from unwaive.util import files
from unwaive.util.errors import UnwaiveError
from unwaive.util.patterns import Pattern
from unwaive.util.words import did_you_mean

FILE_NAME = "unwaive.toml"
MAX_BYTES = 4 << 20
_DEEP_KEY = re.compile(r"^[ \t[]*+(?:[^\s.=#]++[ \t]*+\.[ \t]*+){64}", re.MULTILINE)
_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_KINDS = {str: "text in quotes", int: "a whole number", float: "a number", bool: "true or false"}


class _Invalid(Exception):
    def __init__(self, key: tuple[str, ...], problem: str) -> None:
        self.key, self.problem = key, problem


def find_settings(start: Path) -> tuple[Path, Settings] | None:
    """The nearest settings at or above `start`, and the file that holds them."""
    for folder in (start, *start.parents):
        for path in (folder / FILE_NAME, folder / "pyproject.toml"):
            # A project that never mentions us must not fail here on TOML that we cannot read.
            if _is_readable(path) and (path.name == FILE_NAME or _mentions_unwaive(path)):
                settings = parse_settings(files.read_text(path), path)
                if settings is not None:
                    return path, settings
    return None


def _mentions_unwaive(path: Path) -> bool:
    with path.open("rb") as file:
        return "unwaive" in "".join(files.decode_stream(file))


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file()


def parse_settings(text: str, path: Path) -> Settings | None:
    files.require_within(len(text), MAX_BYTES, path)
    if _DEEP_KEY.search(text):
        raise UnwaiveError(
            f"{files.display_path(path)} has a key of more than 64 parts; simplify it"
        )
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UnwaiveError(
            f"{files.display_path(path)} is not valid TOML: {error}; correct that line"
        ) from None
    except (RecursionError, ValueError):
        raise UnwaiveError(
            f"{files.display_path(path)} is nested too deeply or holds a huge number; simplify it"
        ) from None
    tool = table.get("tool")
    if isinstance(tool, dict) and "unwaive" in tool:
        if path.name == FILE_NAME:
            raise UnwaiveError(
                f"{files.display_path(path)}: [tool.unwaive] is for pyproject.toml; here, drop that prefix"
            )
        table = tool["unwaive"]
    elif path.name != FILE_NAME:
        return None
    try:
        settings: Settings = _convert(table, Settings, ())
    except _Invalid as error:
        where = [files.display_path(path) + _line_of(error.key, text), ".".join(error.key)]
        raise UnwaiveError(": ".join([*filter(None, where), error.problem])) from None
    return settings


def _line_of(key: tuple[str, ...], text: str) -> str:
    position = max(text.find("[tool.unwaive"), 0)
    for part in key:
        found = re.compile(rf"^[^#=\n]*?(?<![\w-]){re.escape(part)}(?![\w-])", re.MULTILINE).search(
            text, position
        )
        position = found.start() if found else position
    line = text.count("\n", 0, position) + 1
    return f":{line}" if key else ""


def parse_duration(value: object) -> Seconds:
    text = str(value).strip().lower()[:100]
    if re.fullmatch(r"(\d+(\.\d+)?\s*[wdhms]\s*)+", text):
        seconds = sum(
            float(number) * _UNITS[unit]
            for number, unit in re.findall(r"([\d.]+)\s*([wdhms])", text)
        )
    else:
        seconds = float(text) if re.fullmatch(r"\d*\.?\d+", text) else 0
    if not 0 < seconds < math.inf:
        raise ValueError(f"{value!r} is not a length of time; write it like 90s, 30m, 1h30m or 14d")
    return Seconds(seconds)


def _command(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        value = shlex.split(value.replace("\\", "\\\\") if os.name == "nt" else value)
    if not (isinstance(value, list) and value and all(isinstance(word, str) for word in value)):
        raise ValueError('must be a command, such as "uv run pytest" or ["uv", "run", "pytest"]')
    return tuple(value)


def _pattern(value: object) -> Pattern:
    if not isinstance(value, str):
        raise ValueError("must be a regular expression in quotes")
    try:
        return Pattern(value, ignores_case=True).check()
    except ValueError as error:
        raise ValueError(
            f"{value!r} is not a regular expression ({error}); put \\ before a literal ( [ or *"
        ) from None


def _url(value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"https?://[\w.\[\]:-]+(/[^\s?#]*)?", value)):
        raise ValueError('must be an address such as "https://github.com", without a password')
    return value.rstrip("/")


_PARSERS: dict[object, Callable[[object], object]] = {
    Seconds: parse_duration,
    Command: _command,
    Url: _url,
    Pattern: _pattern,
}


def _convert(value: object, kind: Any, key: tuple[str, ...]) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    try:
        if kind in _PARSERS:
            return _PARSERS[kind](value)
        if origin in (Union, types.UnionType):
            return _convert(value, arguments[0], key)
        if origin is Literal:
            if value not in arguments:
                raise ValueError(
                    f"{value!r} is not a choice; use {' or '.join(map(repr, arguments))}"
                )
            return value
        if origin is tuple:
            if not isinstance(value, list):
                raise ValueError(f"must be a list; write [{value!r}]")
            return tuple(_convert(item, arguments[0], key) for item in value)
        if kind in _KINDS:
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise ValueError(f"must be {_KINDS[kind]}, not {value!r}")
            return value
        if not isinstance(value, dict):
            raise ValueError(f"must be a table, not {value!r}")
        if origin is dict:
            return {
                name: _convert(item, arguments[1], (*key, name)) for name, item in value.items()
            }
        return _build(kind, value, key)
    except ValueError as error:
        raise _Invalid(key, str(error)) from None


def _build(kind: Any, table: dict[str, object], key: tuple[str, ...]) -> Any:
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for name in table:
        if name not in fields:
            advice = did_you_mean(name, fields) or f"; the keys here are {', '.join(fields)}"
            raise _Invalid((*key, name), f"unknown setting{advice}")
    for name, field in fields.items():
        if name not in table and field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"needs the key `{name}`")
    return kind(
        **{name: _convert(value, fields[name].type, (*key, name)) for name, value in table.items()}
    )
