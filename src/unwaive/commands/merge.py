"""The merge driver, and the list that a pull request's run should use."""

import shlex
import sys
from pathlib import Path

from unwaive.lists import document
from unwaive.lists.document import ListFile
from unwaive.lists.formats.plain import PlainFormat
from unwaive.lists.formats.registry import FORMATS
from unwaive.lists.merge import merge
from unwaive.project import past
from unwaive.project.project import Project
from unwaive.util import files
from unwaive.util.git import Repository

_DRIVER_SETTING = "merge.unwaive.driver"


def merge_files(project: Project, base: Path, ours: Path, theirs: Path, width: int) -> list[str]:
    """Merges into `ours`, with conflict markers of this width. Gives the names that conflict."""
    base_data = files.read_bytes(base)
    our_data = files.read_bytes(ours)
    their_data = files.read_bytes(theirs)
    versions = _parse_in_one_format(project, [base_data, our_data, their_data], ours)
    merged = merge(*versions, width=width)
    files.replace(ours, merged.document.to_bytes(), our_data)
    return merged.conflicts


def list_for_run(project: Project, target: str) -> ListFile:
    """This branch's list, with all that the target has added and removed since they parted."""
    base = past.as_of(project, project.repository.merge_base(target))
    theirs = past.as_of(project, project.repository.commit_of(target))
    contents = [side.tree.read(side.list_path) or b"" for side in (base, project, theirs)]
    versions = _parse_in_one_format(project, contents, project.list_path)
    return merge(*versions, settle=True).document


def _parse_in_one_format(project: Project, contents: list[bytes], path: Path) -> list[ListFile]:
    """The versions, all in the format that holds the most. An empty one cannot show its format."""
    versions = [project.list_file.parse(data, path) for data in contents]
    shown = {version.format.name for version in versions if version.entries}
    richest = next((name for name in FORMATS if name in shown), PlainFormat.name)
    return [document.parse(data, path, richest) for data in contents]


def lacks_driver(project: Project) -> bool:
    """Whether the list is in a git clone that has no merge driver for it yet."""
    if not Repository.around(project.list_path.parent):
        return False
    return not project.repository.ask("config", _DRIVER_SETTING)


def install_driver(project: Project) -> Path:
    """Lets git merge the list by entry, and gives the attributes file that is to be committed.

    The attribute is for all to share. The command is this clone's own, as git takes none from a
    checkout.
    """
    repository = project.repository
    python = shlex.quote(Path(sys.executable).as_posix())
    command = f"{python} -m unwaive merge %O %A %B --marker-size %L"
    repository.run("config", "merge.unwaive.name", "unwaive: merge waivers by entry")
    repository.run("config", _DRIVER_SETTING, command)

    attributes = repository.root / ".gitattributes"
    present = repository.ask("check-attr", "merge", "--", str(project.list_path)) or ""
    if not present.endswith(": unwaive"):
        name = project.list_path.relative_to(repository.root).as_posix()
        pattern = name.replace("[", "\\[").replace(" ", "[[:space:]]")
        _append_line(attributes, f"/{pattern} merge=unwaive")
    return attributes


def _append_line(path: Path, line: str) -> None:
    old = files.read_bytes(path) if path.exists() else None
    start = old or b""
    if start and not start.endswith(b"\n"):
        start += b"\n"
    files.replace(path, start + f"{line}\n".encode(), old)
