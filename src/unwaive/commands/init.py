"""Works out a project's settings from what is in its folder."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from unwaive.inventory.existence import likely_root
from unwaive.lists import document
from unwaive.lists.document import ListFile
from unwaive.matrix.actions import ci_platforms
from unwaive.matrix.platforms import UNNAMED, is_trait_scope
from unwaive.presets.general import Layout
from unwaive.presets.registry import PRESETS
from unwaive.project.project import Project
from unwaive.settings.reading import FILE_NAME, find_settings
from unwaive.util import files
from unwaive.util.errors import UnwaiveError
from unwaive.util.git import Repository
from unwaive.util.words import count, join_truncated

_LIST_NAME = re.compile(
    r".*(waive|skip|xfail|fail|flak|quarantin|broken|disable|deselect|exclu|ignore|block).*\.(txt|tbl|lst|list)",
    re.I,
)


@dataclass
class InitResult:
    path: Path
    text: str = ""
    written: bool = False
    notes: list[str] = field(default_factory=list)


def initialise(folder: Path, list_path: Path | None, test_root: Path | None) -> InitResult:
    folder = folder.resolve()
    if (found := find_settings(folder)) and found[0].parent == folder:
        return InitResult(
            found[0],
            notes=[
                f"{files.display_path(found[0])} already holds the settings, and was left alone"
            ],
        )
    setup = InitResult(folder / FILE_NAME)
    preset = next(
        (name for name, preset in PRESETS.items() if preset.layout.recognises(folder)), None
    )
    settings: dict[str, object] = {"preset": preset} if preset else {}
    hint = ""
    if list_path or not preset:
        waivers = _choose_list(folder, list_path and list_path.absolute(), setup.notes)
        settings |= {"waivers": _relative(waivers.path, folder), "format": waivers.format.name}
        if not waivers.entries:
            settings["marks"] = True
        if not waivers.format.holds_markers:
            settings["plain_marker"] = "xfail" if "fail" in waivers.path.name.lower() else "skip"
    if not preset:
        test_root = test_root or _find_test_root(folder, waivers, setup.notes)
        scopes = list(
            dict.fromkeys(
                w.scope for w in waivers.waivers if w.scope and not is_trait_scope(w.scope)
            )
        )
        platforms = ci_platforms(folder)
        if platforms:
            settings["platforms"] = platforms + [
                scope for scope in scopes if scope not in platforms
            ]
            setup.notes.append(
                "the platforms come from the GitHub Actions matrix; a waiver needs proof on each"
            )
        elif scopes:
            hint = f"# Complete this with every platform that runs the tests.\n# platforms = {json.dumps(scopes)}\n"
            setup.notes.append(
                f"the list names platforms ({join_truncated(scopes)}); complete `platforms` in {FILE_NAME}"
            )
    if test_root and test_root.resolve() != folder:
        settings["test_root"] = _relative(test_root.resolve(), folder)
    setup.text = (
        "".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items()
        )
        + hint
    )
    files.replace(setup.path, setup.text.encode(), None)
    setup.written = True
    return setup


def write_workflows(project: Project) -> list[str]:
    """One that is there already is left alone."""
    platforms = [name for name in project.matrix.platform_names if name != UNNAMED]
    notes = []
    for template in sorted(Path(__file__).with_name("templates").glob("*.yml")):
        path = project.repository.root / ".github/workflows" / template.name
        text = template.read_text(encoding="utf-8").replace(
            "[H100, B200]", json.dumps(platforms or [UNNAMED])
        )
        text = (
            text
            if platforms
            else text.replace('[self-hosted, "${{ matrix.platform }}"]', "self-hosted")
        )
        text = text.replace("'/bot'", f"'{project.settings.bot.word}'")
        is_new = not path.exists()
        if is_new:
            files.replace(path, text.encode(), None)
        notes.append(
            f"wrote {files.display_path(path)}"
            if is_new
            else f"{files.display_path(path)} is there, and was left alone"
        )
    advice = 'set the repository variable UNWAIVE_SOURCE, and ref = "refs/unwaive/results" under [results]'
    return [*notes, f"next, {advice}, and check `runs-on` in each"]


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def _project_files(folder: Path) -> list[Path]:
    if repository := Repository.around(folder):
        return [repository.root / name for name in repository.files(str(folder))]
    return list(files.walk(folder))


def _choose_list(folder: Path, named: Path | None, notes: list[str]) -> ListFile:
    found = [] if named else _lists_in(folder)
    path = found[0].path if found else named or folder / Layout.waivers
    if not path.exists():
        files.replace(path, b"", None)
        notes.append(
            f"no list was found, so {files.display_path(path)} was started; `unwaive add TEST` fills it"
        )
    waivers = document.parse(files.read_bytes(path), path)
    if waivers.waivers:
        notes.append(f"{files.display_path(path)} holds {count(len(waivers.waivers), 'waiver')}")
    if others := [files.display_path(other.path) for other in found[1:]]:
        notes.append(
            f"other lists: {join_truncated(others)}; to use one, change `waivers` or give --waivers"
        )
    return waivers


def _lists_in(folder: Path) -> list[ListFile]:
    """Those named waives.txt first, then the longest."""
    found = []
    for path in _project_files(folder):
        if _LIST_NAME.fullmatch(f"{path.parent.name * (path.parent != folder)}/{path.name}"):
            try:
                waivers = document.parse(files.read_bytes(path), path)
            except UnwaiveError:
                continue
            if path.name == Layout.waivers or 2 * sum(
                ".py" in w.test for w in waivers.waivers
            ) > len(waivers.entries):
                found.append(waivers)
    return sorted(
        found, key=lambda waivers: (waivers.path.name != Layout.waivers, -len(waivers.waivers))
    )


def _find_test_root(folder: Path, waivers: ListFile, notes: list[str]) -> Path | None:
    best = likely_root(folder, waivers)
    if not best and waivers.waivers:
        notes.append(
            f"no file that the list names is here yet; set `test_root` to where {waivers.waivers[0].test} starts"
        )
    elif not any(path.suffix == ".py" for path in files.walk(folder)):
        notes.append("there is no Python file in this folder; is it the project's?")
    return best
