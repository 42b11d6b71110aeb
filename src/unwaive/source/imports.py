"""Which files use which, by the last name of each module alone. That may take in too many, but misses none."""

import re
from collections.abc import Mapping
from pathlib import Path

# An import statement, or a string that could name a module or a script.
_MENTION = re.compile(
    r"""^[ \t]*(?:from[ \t]+\S+[ \t]+import[ \t]*\([^)]*|(?:from|import)[ \t](?:.*\\\n)*.*)"""
    r"""|["'][\w./{}-]*\.py["']|["']\w+(?:\.\w+)+["']|(?:import_module|importorskip|pytest_plugins).*""",
    re.MULTILINE,
)


def is_test_file(path: Path) -> bool:
    return path.suffix == ".py" and (
        path.stem.lstrip("_").startswith("test") or path.stem.endswith("_test")
    )


def mentioned_in(source: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(_MENTION.findall(source))))


def importers(path: Path, mentions: Mapping[Path, set[str]]) -> list[Path]:
    """Directly or through others."""
    found = {path: None}
    pending = [path]
    while pending:
        module = pending.pop()
        name = module.parent.name if module.name == "__init__.py" else module.stem
        for file, words in mentions.items():
            if (
                name in words
                and file not in found
                and (name != "conftest" or file.is_relative_to(module.parent))
            ):
                found[file] = None
                pending.append(file)
    return list(found)[1:]
