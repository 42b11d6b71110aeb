"""Works out a project's settings from what is in its folder, and writes its workflows."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from string import Template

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
from unwaive.util.files import display_path
from unwaive.util.git import Repository
from unwaive.util.words import count, join_truncated

_LIST_NAME = re.compile(
    r".*(waive|skip|xfail|fail|flak|quarantin|broken|disable|deselect|exclu|ignore|block)"
    r".*\.(txt|tbl|lst|list)",
    re.IGNORECASE,
)
_TEMPLATES = Path(__file__).with_name("templates")
_AFTER_WORKFLOWS = (
    "next, set the repository variable UNWAIVE_SOURCE, "
    'and ref = "refs/unwaive/results" under [results], and check `runs-on` in each'
)


@dataclass(frozen=True)
class InitResult:
    """The settings file, and what the user should know about it."""

    path: Path
    notes: list[str]
    written: bool = False
    text: str = ""  # only if it was written


def initialise(
    folder: Path, list_path: Path | None, test_root: Path | None, *, has_workflows: bool = False
) -> InitResult:
    """Writes the folder's settings, unless it has some. The paths overrule what would be found."""
    folder = folder.resolve()
    if existing := _own_settings_file(folder):
        note = f"{display_path(existing)} already holds the settings, and was left alone"
        return InitResult(existing, [note])

    draft = _SettingsDraft(folder)
    if preset := _recognise_preset(folder):
        draft.values["preset"] = preset
        if list_path:
            draft.choose_list(list_path)
    else:
        waivers = draft.choose_list(list_path)
        test_root = test_root or draft.find_test_root(waivers)
        draft.choose_platforms(waivers)
    if test_root and test_root.resolve() != folder:
        draft.values["test_root"] = _relative_name(test_root.resolve(), folder)

    draft.uses_probation = bool(preset or has_workflows)

    path = folder / FILE_NAME
    text = draft.as_toml()
    files.replace(path, text.encode(), None)
    return InitResult(path, draft.notes, written=True, text=text)


def _own_settings_file(folder: Path) -> Path | None:
    """The file that holds settings in this very folder, and not above it."""
    nearest = find_settings(folder)
    if not nearest:
        return None
    file, _settings = nearest
    return file if file.parent == folder else None


def _recognise_preset(folder: Path) -> str | None:
    for name, preset in PRESETS.items():
        if preset.layout.recognises(folder):
            return name
    return None


class _SettingsDraft:
    """Settings while they are worked out, with notes on how that went."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._closing_comment = ""
        self.values: dict[str, object] = {}
        self.uses_probation = False
        self.notes: list[str] = []

    def choose_list(self, named: Path | None) -> ListFile:
        """Settles on the named list, or else the likeliest one, or else starts one."""
        others: list[Path] = []
        if named:
            path = named.absolute()
        elif candidates := _find_lists(self._folder):
            path, *others = (candidate.path for candidate in candidates)
        else:
            path = self._folder / Layout.waivers
        waivers = self._read_or_start(path)
        if others:
            names = join_truncated([display_path(other) for other in others])
            self.notes.append(
                f"other lists: {names}; to use one, change `waivers` or give --waivers"
            )

        self.values["waivers"] = _relative_name(path, self._folder)
        self.values["format"] = waivers.format.name
        if not waivers.entries:
            self.values["marks"] = True
        if not waivers.format.holds_markers:
            self.values["plain_marker"] = "xfail" if "fail" in path.name.lower() else "skip"
        return waivers

    def _read_or_start(self, path: Path) -> ListFile:
        if not path.exists():
            files.replace(path, b"", None)
            self.notes.append(
                f"no list was found, so {display_path(path)} was started; "
                "`unwaive add TEST` fills it"
            )
        waivers = document.parse(files.read_bytes(path), path)
        if waivers.waivers:
            self.notes.append(f"{display_path(path)} holds {count(len(waivers.waivers), 'waiver')}")
        return waivers

    def find_test_root(self, waivers: ListFile) -> Path | None:
        """The folder from which the list's ids seem to start."""
        root = likely_root(self._folder, waivers)
        if not root and waivers.waivers:
            example = waivers.waivers[0].test
            self.notes.append(
                "no file that the list names is here yet; "
                f"set `test_root` to where {example} starts"
            )
        elif not any(path.suffix == ".py" for path in files.walk(self._folder)):
            self.notes.append("there is no Python file in this folder; is it the project's?")
        return root

    def choose_platforms(self, waivers: ListFile) -> None:
        """Takes the platforms from CI. Those that only the list names may not be all of them."""
        scopes = _platforms_named_in(waivers)
        if platforms := ci_platforms(self._folder):
            others = [scope for scope in scopes if scope not in platforms]
            self.values["platforms"] = platforms + others
            self.notes.append(
                "the platforms come from the GitHub Actions matrix; a waiver needs proof on each"
            )
        elif scopes:
            self._closing_comment = (
                "# Complete this with every platform that runs the tests.\n"
                f"# platforms = {json.dumps(scopes)}\n"
            )
            self.notes.append(
                f"the list names platforms ({join_truncated(scopes)}); "
                f"complete `platforms` in {FILE_NAME}"
            )

    def as_toml(self) -> str:
        lines = []
        for key, value in self.values.items():
            # TOML spells these kinds of value as JSON does.
            lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}\n")
        lines.append(self._closing_comment)
        if self.uses_probation:
            lines.append("\n[sweep]\nprobation = true\n")
        return "".join(lines)


def _platforms_named_in(waivers: ListFile) -> list[str]:
    scopes = dict.fromkeys(waiver.scope for waiver in waivers.waivers)
    return [scope for scope in scopes if scope and not is_trait_scope(scope)]


def _relative_name(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def _find_lists(folder: Path) -> list[ListFile]:
    """The files that look like lists: those named waives.txt first, then the longest."""
    lists = []
    for path in _project_files(folder):
        if not _is_named_like_list(path, folder):
            continue
        try:
            candidate = document.parse(files.read_bytes(path), path)
        except UnwaiveError:
            continue
        if path.name == Layout.waivers or _mostly_names_tests(candidate):
            lists.append(candidate)
    lists.sort(key=lambda waivers: (waivers.path.name != Layout.waivers, -len(waivers.waivers)))
    return lists


def _project_files(folder: Path) -> list[Path]:
    if repository := Repository.around(folder):
        return [repository.root / name for name in repository.files(str(folder))]
    return list(files.walk(folder))


def _is_named_like_list(path: Path, top: Path) -> bool:
    """Goes by the file's name, and by its folder's unless that is the project's own."""
    folder_name = "" if path.parent == top else path.parent.name
    return _LIST_NAME.fullmatch(f"{folder_name}/{path.name}") is not None


def _mostly_names_tests(candidate: ListFile) -> bool:
    tests = [waiver for waiver in candidate.waivers if ".py" in waiver.test]
    return len(tests) > len(candidate.entries) / 2


class _WorkflowTemplate(Template):
    """A workflow with gaps such as `fill:{platforms}`. The shell and GitHub both need `$`."""

    delimiter = "fill:"


def write_workflows(project: Project) -> list[str]:
    """Writes the GitHub Actions workflows that are not there yet, and gives notes for the user."""
    platforms = [name for name in project.matrix.platform_names if name != UNNAMED]
    values = {
        "platforms": json.dumps(platforms or [UNNAMED]),
        "runner": '[self-hosted, "${{ matrix.platform }}"]' if platforms else "self-hosted",
        "bot_word": project.settings.bot.word,
    }
    notes = []
    for source in sorted(_TEMPLATES.glob("*.yml")):
        path = project.repository.root / ".github/workflows" / source.name
        if path.exists():
            notes.append(f"{display_path(path)} is there, and was left alone")
            continue
        template = _WorkflowTemplate(source.read_text(encoding="utf-8"))
        files.replace(path, template.substitute(values).encode(), None)
        notes.append(f"wrote {display_path(path)}")
    if not project.settings.sweep.probation:
        notes.append("to let ordinary CI supply the passes, set `probation = true` under [sweep]")
    return [*notes, _AFTER_WORKFLOWS]
