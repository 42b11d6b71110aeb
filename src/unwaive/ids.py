"""Test ids: their parts, their clean spelling, and the wider names that contain them."""

import posixpath
import re
from typing import NamedTuple

_FUNCTION_WITH_CASE = re.compile(r"\w+\[")
_REGEXP = re.compile(r"""(.*?)\[r(["'])(.*)\2\]@regexp""")
_ARGUMENTS = re.compile(r"[^\s\[{]+\s+(?:-|[^\s:]*/|\S+\.py\b)")
_END_OF_PATH = re.compile(r"""::|\s+-|["']|$""")


class Parts(NamedTuple):
    path: str
    names: tuple[str, ...]
    case: str | None

    @property
    def function(self) -> str:
        """The id without its parameters."""
        return "::".join((self.path, *self.names))


def split(test: str) -> Parts:
    """Parameters may hold `::` and class names may hold `[`, so neither is a safe place to cut alone."""
    path, more, rest = test.partition("::")
    names: list[str] = []
    while more:
        name, more, after = rest.partition("::")
        if rest.endswith("]") and "[" in name and (not more or _FUNCTION_WITH_CASE.match(name)):
            name, _, case = rest.partition("[")
            return Parts(path, (*names, name), case[:-1])
        names.append(name)
        rest = after
    return Parts(path, tuple(names), None)


def path_of(test: str) -> str:
    return test.partition("::")[0]


def enclosing(test: str) -> list[str]:
    """The test itself, then its function, classes, file and folders."""
    path, names, case = split(test)
    found = [test] if case is not None else []
    found += ["::".join((path, *names[:depth])) for depth in range(len(names), -1, -1)]
    while path := path.rpartition("/")[0]:
        found.append(path)
    return found


def contains(wide: str, narrow: str) -> bool:
    return narrow.startswith(wide) and wide in enclosing(narrow)


def regexp_of(name: str) -> tuple[str, str] | None:
    """The function and the pattern of a `test[r"..."]@regexp` entry."""
    found = name.endswith("@regexp") and _REGEXP.fullmatch(name)
    return (found[1], found[3]) if found else None


def has_arguments(name: str) -> bool:
    """Whether the name is a pytest command line, such as `tests/a.py -k "b"`, rather than one id."""
    return " " in name and _ARGUMENTS.match(name) is not None


def clean(name: str) -> str:
    """The name with its path as pytest spells it: forward slashes, no `./`, no slash at the end."""
    path = path_of(name)
    if not ("\\" in path or "./" in path or "//" in path or path.endswith("/")):
        return name
    end = _END_OF_PATH.search(name)
    assert end
    return posixpath.normpath(name[: end.start()].replace("\\", "/")) + name[end.start() :]
