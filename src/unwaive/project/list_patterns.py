"""Where a project's lists are: by their paths, or by patterns such as `skips/{platform}/*.txt`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from unwaive.lists.spec import ListSpec
from unwaive.lists.waiver import Marker
from unwaive.settings.schema import PLATFORM_IN_PATH, ListSettings
from unwaive.util.tree import Tree

_ANY_DEPTH = "**"
_WILDCARDS = {"*": "[^/]*", "?": "[^/]", PLATFORM_IN_PATH: r"(?P<platform>[^\s#/]+)"}
_WILDCARD = re.compile("({})".format("|".join(map(re.escape, _WILDCARDS))))


def stated(root: Path, lists: Iterable[ListSettings]) -> tuple[ListSpec, ...]:
    """What the settings say of each list or pattern."""
    return tuple(
        ListSpec(
            path=root / each.path.replace("\\", "/"),
            format=each.format,
            marker=Marker(each.marker.upper()) if each.marker else None,
            platform=each.platform,
            package=each.package,
        )
        for each in lists
    )


def located(path: Path) -> Path:
    """The whole path. The file itself may be a link, and stays one."""
    return path.absolute().parent.resolve() / path.name


def given(paths: Sequence[Path], known: Sequence[ListSpec], tree: Tree) -> tuple[ListSpec, ...]:
    """The lists that flags name. One that the settings know keeps its marker and platform."""
    named = expand(map(ListSpec, paths), tree)
    return tuple(each if each.platform else spec_for(each.path, known) or each for each in named)


def spec_for(path: Path, patterns: Iterable[ListSpec]) -> ListSpec | None:
    """By the first pattern that matches the file."""
    return next(filter(None, (_fitted(pattern, path) for pattern in patterns)), None)


def expand(patterns: Iterable[ListSpec], tree: Tree) -> list[ListSpec]:
    """One spec for each file, by its first pattern. One that matches nothing stands for itself."""
    by_path: dict[Path, ListSpec] = {}
    for pattern in patterns:
        for spec in _matches(pattern, tree) or [pattern]:
            by_path.setdefault(spec.path, spec)
    return list(by_path.values())


def is_pattern(path: Path) -> bool:
    return _WILDCARD.search(str(path)) is not None


def _matches(pattern: ListSpec, tree: Tree) -> list[ListSpec]:
    if not is_pattern(pattern.path) or tree.exists(pattern.path):
        return []
    fixed = next(folder for folder in pattern.path.parents if not is_pattern(folder))
    paths = _below(fixed, pattern.path.relative_to(fixed).parts, tree)
    files = sorted(path for path in paths if tree.names(path) is None)
    return [fit for path in files if (fit := _fitted(pattern, path))]


def _below(folder: Path, parts: tuple[str, ...], tree: Tree) -> Iterator[Path]:
    if not parts:
        yield folder
    elif parts[0] == _ANY_DEPTH:
        yield from tree.walk(folder)
    else:
        for name in tree.names(folder) or ():
            is_hidden = name.startswith(".") and not parts[0].startswith(".")
            if not is_hidden and re.fullmatch(_expression(parts[0]), name):
                yield from _below(folder / name, parts[1:], tree)


def _fitted(pattern: ListSpec, path: Path) -> ListSpec | None:
    """The pattern's spec for this file, if it matches."""
    expression = "".join(
        "(?:[^/]*/)*" if part == _ANY_DEPTH else _expression(part) + "/"
        for part in pattern.path.as_posix().split("/")
    )
    match = re.fullmatch(expression, f"{path.as_posix()}/")
    if not match:
        return None
    platform = match.groupdict().get("platform")
    return pattern._replace(path=path, platform=platform or pattern.platform)


def _expression(part: str) -> str:
    return "".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in _WILDCARD.split(part))
