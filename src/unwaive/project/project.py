"""Settings in, the parts of one project out."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from unwaive import ids
from unwaive.lists import document
from unwaive.lists.document import ListFile
from unwaive.lists.match import Matcher
from unwaive.lists.waiver import Waiver
from unwaive.matrix import machine
from unwaive.matrix.platforms import Platform, Platforms, traits_in
from unwaive.presets.general import Preset, PytestRoot
from unwaive.presets.registry import PRESETS
from unwaive.settings.reading import FILE_NAME, find_settings, parse_settings
from unwaive.settings.schema import PlatformSettings, Settings
from unwaive.util import files
from unwaive.util.errors import UnwaiveError
from unwaive.util.git import Repository
from unwaive.util.tree import CommitTree, Tree

if TYPE_CHECKING:
    from unwaive.matrix.table import Matrix


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    settings_file: Path | None
    list_path: Path
    test_root: Path
    tree: Tree = field(default_factory=Tree)
    home: Path | None = None  # of a scratch checkout: the root of the project that it was made from
    caches: bool = True
    is_online: bool = True  # whether trackers may be asked

    @classmethod
    def find(
        cls, start: Path, waivers: Path | None = None, test_root: Path | None = None
    ) -> "Project":
        """The project around `start`: where its settings are, or else its `waives.txt`."""
        if found := find_settings(start):
            return cls.at(found[0].parent, found[1], found[0], waivers, test_root)
        holders = (
            folder for folder in (start, *start.parents) if (folder / Preset.waivers).is_file()
        )
        return cls.at(
            start if waivers else next(holders, start), Settings(), None, waivers, test_root
        )

    @classmethod
    def at(
        cls,
        root: Path,
        settings: Settings,
        file: Path | None,
        waivers: Path | None,
        test_root: Path | None,
    ) -> "Project":
        preset = PRESETS[settings.preset]
        list_path = waivers or root / (settings.waivers or preset.waivers).replace("\\", "/")
        test_root = test_root or root / (settings.test_root or preset.test_root).replace("\\", "/")
        return cls(
            root.resolve(),
            settings,
            file,
            list_path.absolute().parent.resolve() / list_path.name,
            test_root.resolve(),
        )

    @cached_property
    def repository(self) -> Repository:
        """The one that holds the list."""
        folder = next(folder for folder in self.list_path.parents if folder.is_dir())
        if not (repository := Repository.around(folder)):
            raise UnwaiveError(
                f"{files.display_path(self.list_path)} is not in a git repository, and this needs its history"
            )
        return repository

    @cached_property
    def head(self) -> str | None:
        """None outside git, or before the first commit."""
        return Repository(self.root).head()

    def at_commit(self, commit: str) -> "Project":
        """The same settings, over the files as they were."""
        return replace(self, tree=CommitTree(self.repository, commit), caches=False)

    @property
    def is_past(self) -> bool:
        return isinstance(self.tree, CommitTree)

    def moved_to(self, top: Path) -> "Project":
        """The same settings and store, over another checkout of the repository."""
        old = self.repository.root
        root, list_path, test_root = (
            top / path.relative_to(old) if path.is_relative_to(old) else path
            for path in (self.root, self.list_path, self.test_root)
        )
        return replace(
            self,
            root=root,
            list_path=list_path,
            test_root=test_root,
            home=self.home or self.root,
            caches=False,
        )

    def title(self, summary: str, kind: str = "test", bug: str | None = None) -> str:
        prefix = self.settings.review.title_prefix
        return self.preset.title(summary, kind, bug) if prefix is None else prefix + summary

    def offline(self) -> "Project":
        return replace(self, is_online=False)

    def without_cache(self) -> "Project":
        return replace(self, caches=False)

    def at_base(self, ref: str) -> "Project":
        return self.at_commit(self.repository.merge_base(ref))

    @property
    def preset(self) -> Preset:
        return PRESETS[self.settings.preset]

    @cached_property
    def fleet(self) -> Platforms:
        known = dict(self.preset.platforms)
        for name, stated in self.settings.platform.items():
            base = known.get(name, PlatformSettings())
            known[name] = replace(stated, sm=stated.sm or base.sm, os=stated.os or base.os)
        # Under a preset the settings name a few platforms only to add to what it knows of them.
        settings = self.settings
        declared = settings.platforms or (
            () if self.preset.platforms else settings.mentioned_platforms
        )
        stages = {
            name: stage.platform for stage in settings.stage for name in (stage.name, *stage.names)
        }
        return Platforms(declared, known, stages)

    @cached_property
    def lenient_matrix(self) -> "Matrix":
        """Without the lists that cannot be read."""
        from unwaive.project.matrices import load_matrix

        return load_matrix(self)

    @cached_property
    def matrix(self) -> "Matrix":
        self.lenient_matrix.require_readable()
        return self.lenient_matrix

    def this_machine(self, name: str | None, waivers: ListFile) -> Platform:
        scopes = {entry.scope for entry in waivers.entries}
        return machine.identify(
            self.fleet, name, any(scope and "sm" in traits_in(scope) for scope in scopes)
        )

    def parse_list(self, data: bytes, path: Path | None = None) -> ListFile:
        dialect = self.settings.format or self.preset.dialect
        return document.parse(
            data, path or self.list_path, dialect, self.settings.plain_marker.upper()
        )

    def read_list(self) -> ListFile:
        if not self.list_path.exists():
            if self.uses_marks and self._has_usual_list:
                return self.parse_list(b"")
            raise UnwaiveError(
                f"there is no list at {files.display_path(self.list_path)}; "
                "name it with --waivers or the `waivers` setting, or run `unwaive init`"
            )
        return self.parse_list(files.read_bytes(self.list_path))

    @property
    def _has_usual_list(self) -> bool:
        return self.list_path == self.root / Preset.waivers and not (
            self.settings.waivers or self.settings.preset
        )

    @cached_property
    def uses_marks(self) -> bool:
        """By the setting; else where there is no list, and nothing says that there should be."""
        stated = self.settings.marks
        return self._has_usual_list and not self.list_path.exists() if stated is None else stated

    def list_or_empty(self) -> ListFile:
        return self.parse_list(self.tree.read(self.list_path) or b"")

    def save_list(self, edited: ListFile, original: ListFile | None) -> None:
        files.replace(
            self.list_path,
            edited.to_bytes(),
            original.to_bytes()
            if original and (original.lines or self.list_path.exists())
            else None,
        )

    def matcher(self, waivers: ListFile) -> Matcher:
        return waivers.matcher(self.preset.rules)

    def overlapping(self, waivers: ListFile, test: str) -> list[Waiver]:
        """The waivers that cover the test, and those that it contains."""
        canonical = self.preset.rules.canonical
        covering, test = set(self.matcher(waivers).covering(test)), canonical(test)
        return [
            w for w in waivers.waivers if w in covering or ids.contains(test, canonical(w.test))
        ]

    def pytest_root_of(self, test: str) -> PytestRoot:
        return self.preset.pytest_root_of(test, self.test_root)

    def file_of(self, test: str) -> Path:
        return self.pytest_root_of(test).root / ids.path_of(self.preset.rules.canonical(test))

    def id_of(self, file: Path) -> str | None:
        """The file as ids spell it; None if it lies outside the test root."""
        root = self.preset.root_of(file, self.test_root)
        return file.relative_to(root).as_posix() if file.is_relative_to(root) else None

    def is_in_test_folder(self, path: Path) -> bool:
        folders = path.relative_to(self.root).parts[:-1] if path.is_relative_to(self.root) else ()
        return any(re.fullmatch(r"(.*[-_])?(tests?|testing)", folder) for folder in folders)

    def text_of(self, file: Path) -> str | None:
        data = self.tree.read(file)
        return None if data is None else data.decode("utf-8-sig", errors="replace")

    def require_test_root(self) -> None:
        if not self.test_root.is_dir():
            raise UnwaiveError(
                f"the test root {files.display_path(self.test_root)} is not a folder; "
                "give the folder that the ids start from, with --test-root or the `test_root` setting"
            )

    def cites(self, waiver: Waiver, bug: str) -> bool:
        """Whether the waiver links to the bug, given as a link or as the end of one (`123`, `org/repo/issues/123`)."""
        wanted = self.preset.bug_key(bug) if "://" in bug else bug.lower().strip("#/")
        return any(
            f"/{self.preset.bug_key(link)}".endswith((f"/{wanted}", f"={wanted}"))
            for link in waiver.bugs
        )

    def words_of(self, bug: str) -> list[str]:
        """Enough of its link to tell it apart in a branch's name."""
        return re.findall(r"[a-z0-9]+", self.preset.bug_key(bug))[-3:]

    def with_settings_of(self, commit: str) -> "Project":
        past = self.at_commit(commit)
        for path in (self.root / FILE_NAME, self.root / "pyproject.toml"):
            text = past.text_of(path)
            if text is not None and (settings := parse_settings(text, path)) is not None:
                return Project.at(self.root, settings, path, None, None)
        return Project.at(self.root, Settings(), None, None, None)

    def cache_folder(self) -> Path | None:
        """None where nothing can be written: a cache is never needed."""
        try:
            return self.state_folder() / "cache" if self.caches else None
        except UnwaiveError:
            return None

    def state_folder(self) -> Path:
        folder = (self.home or self.root) / ".unwaive"
        try:
            folder.mkdir(exist_ok=True)
            if not (folder / ".gitignore").exists():
                (folder / ".gitignore").write_text("*\n")
        except OSError as error:
            raise UnwaiveError(
                f"cannot make {files.display_path(folder)}: {error.strerror}; run where you may write"
            ) from None
        return folder
