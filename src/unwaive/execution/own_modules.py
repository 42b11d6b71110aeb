"""The modules that a checkout provides, which its tests must not take from an older install."""

import re
from collections.abc import Iterator
from pathlib import Path

from unwaive.project.project import Project
from unwaive.project.requirements import pinned_versions
from unwaive.proof.holds import Hold, Question
from unwaive.pytest_driver.suite import OwnModule
from unwaive.pytest_driver.transcript import InstalledCopy

_SOURCE_FOLDERS = ("src", "lib", "python")
_BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_COMMON_NAMES = frozenset(
    """
    benchmarks build ci common doc docs example examples scripts test testing tests tools utils
    """.split()
)


def own_modules(project: Project) -> dict[str, OwnModule]:
    """By name, from the project's root and from the distributions one or two folders below it."""
    modules: dict[str, OwnModule] = {}
    pinned = _pinned_releases(project)
    for top in _distributions(project.root):
        for folder in (top, *(top / name for name in _SOURCE_FOLDERS)):
            for path in _modules_in(folder, is_source_folder=folder != top):
                is_sure = path.stem not in _COMMON_NAMES and (path.is_dir() or folder != top)
                modules.setdefault(
                    path.stem, OwnModule(path, is_sure, top, pinned.get(path.stem, ""))
                )
    allowed = project.settings.sweep.installed_copies
    return {name: module for name, module in modules.items() if name not in allowed}


def hold_by(copy: InstalledCopy) -> Hold:
    return Hold(
        Question.IDENTITY,
        f"the tests import {copy.module} from an installed copy that differs from the checkout "
        f"({copy.file}); install the checkout, "
        f'or if that copy is meant, add "{copy.module}" to `sweep.installed_copies`',
    )


def _pinned_releases(project: Project) -> dict[str, str]:
    """By module: the `.dist-info` of each dependency that `pyproject.toml` pins with `==`."""
    releases = {}
    for name, version in pinned_versions(project).items():
        module = re.sub(r"[-.]", "_", name.lower())
        releases[module] = f"{module}-{version}.dist-info"
    return releases


def _distributions(root: Path) -> list[Path]:
    patterns = [f"{depth}/{name}" for depth in ("[!.]*", "[!.]*/*") for name in _BUILD_FILES]
    below = {file.parent for pattern in patterns for file in root.glob(pattern)}
    # A submodule is another project, of which any release may be installed.
    return [root, *(folder for folder in sorted(below) if not (folder / ".git").exists())]


def _modules_in(folder: Path, *, is_source_folder: bool) -> Iterator[Path]:
    """Outside a source folder, only `__init__.py` tells a package from any other folder."""
    if not folder.is_dir() or (is_source_folder and (folder / "__init__.py").exists()):
        return
    for path in sorted(folder.iterdir()):
        is_package = (path / "__init__.py").is_file() or (is_source_folder and path.is_dir())
        is_module = path.suffix == ".py" and path.name not in ("conftest.py", "setup.py")
        if (
            path.stem.isidentifier()
            and not path.stem.startswith("__")
            and (is_package or is_module)
        ):
            yield path
