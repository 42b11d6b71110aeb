"""The merge driver, and the list that a pull request's run should use."""

import shlex
import sys
from pathlib import Path

from unwaive.lists import document
from unwaive.lists.document import ListFile
from unwaive.lists.formats.plain import PlainFormat
from unwaive.lists.formats.registry import FORMATS
from unwaive.lists.merge import merge
from unwaive.project.project import Project
from unwaive.util import files


def merge_files(project: Project, base: Path, ours: Path, theirs: Path, width: int) -> list[str]:
    """Writes `ours`, and gives the names that conflict."""
    contents = [files.read_bytes(path) for path in (base, ours, theirs)]
    merged, conflicts = merge(*_in_one_format(project, contents, ours), width=width)
    files.replace(ours, merged.to_bytes(), contents[1])
    return conflicts


def list_for_run(project: Project, target: str) -> ListFile:
    """This branch's list, with all that the target has added and removed since they parted."""
    repository = project.repository
    trees = [
        project.at_base(target).tree,
        project.tree,
        project.at_commit(repository.commit_of(target)).tree,
    ]
    contents = [tree.read(project.list_path) or b"" for tree in trees]
    return merge(*_in_one_format(project, contents, project.list_path), settle=True).document


def _in_one_format(project: Project, contents: list[bytes], path: Path) -> list[ListFile]:
    """The versions, all in the format that holds the most. An empty one cannot show its format."""
    versions = [project.list_file.parse(data, path) for data in contents]
    shown = {version.format.name for version in versions if version.entries}
    name = next((name for name in FORMATS if name in shown), PlainFormat.name)
    return [document.parse(data, path, name) for data in contents]


def has_driver(project: Project) -> bool:
    return bool(project.repository.ask("config", "merge.unwaive.driver"))


def install_driver(project: Project) -> Path:
    """The attribute is for all to share. The command is this clone's own, as git takes none from a checkout."""
    repository = project.repository
    command = (
        f"{shlex.quote(Path(sys.executable).as_posix())} -m unwaive merge %O %A %B --marker-size %L"
    )
    repository.run("config", "merge.unwaive.name", "unwaive: merge waivers by entry")
    repository.run("config", "merge.unwaive.driver", command)
    path = repository.root / ".gitattributes"
    if not (repository.ask("check-attr", "merge", "--", str(project.list_path)) or "").endswith(
        ": unwaive"
    ):
        old = files.read_bytes(path) if path.exists() else None
        name = project.list_path.relative_to(repository.root).as_posix()
        pattern = name.replace("[", "\\[").replace(" ", "[[:space:]]")
        start = old + b"\n" * (not old.endswith(b"\n")) if old else b""
        files.replace(path, start + f"/{pattern} merge=unwaive\n".encode(), old)
    return path
