"""What a project's packaging files say that it requires."""

import re
import tomllib
from contextlib import suppress

from packaging.requirements import Requirement

from unwaive.project.project import Project

_REQUIRES_PYTHON = re.compile(
    rb"^[ \t]*(requires-python|python_requires)\s*="
    rb"""\s*["']?[^"'\n]*?[>~]=\s*3\.(?P<minor>\d\d?)""",
    re.MULTILINE,
)


def oldest_python_of(project: Project) -> int:
    """The lowest minor version of Python 3 that the project supports; 0 if it does not say."""
    for name in ("pyproject.toml", "setup.cfg", "setup.py"):
        if required := _REQUIRES_PYTHON.search(project.tree.read(project.root / name) or b""):
            return int(required["minor"])
    return 0


def pinned_versions(project: Project) -> dict[str, str]:
    """The version of each dependency that `pyproject.toml` pins with `==`, by its name."""
    content = project.tree.read(project.root / "pyproject.toml") or b""
    versions = {}
    with suppress(ValueError, KeyError, TypeError):  # A build will say what is wrong with it.
        dependencies = tomllib.loads(content.decode("utf-8-sig"))["project"]["dependencies"]
        for requirement in map(Requirement, dependencies):
            for bound in requirement.specifier:
                if bound.operator == "==":
                    versions[requirement.name] = bound.version
    return versions
