"""Reads and writes a project's list."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from unwaive.lists import document
from unwaive.lists.document import ListFile
from unwaive.lists.waiver import Marker
from unwaive.presets.general import Layout
from unwaive.settings.schema import Settings
from unwaive.util import files
from unwaive.util.errors import UnwaiveError
from unwaive.util.tree import Tree


@dataclass(frozen=True)
class ListStorage:
    """The list as a file to edit or lint. To ask what is waived, use `load_waivers`."""

    path: Path
    root: Path
    settings: Settings
    layout: Layout
    tree: Tree
    is_applied: bool = True  # if not, it reads as empty

    @cached_property
    def counts_marks(self) -> bool:
        """Whether marks in the code are waivers too.

        That is by the setting; else they are where there is no list, and none is expected.
        """
        if self.settings.marks is not None:
            return self.settings.marks
        return not (self._is_named or self.tree.exists(self.path))

    @property
    def _is_named(self) -> bool:
        is_usual = self.path == self.root / Layout.waivers
        return bool(self.settings.waivers or self.settings.preset or not is_usual)

    @property
    def is_required(self) -> bool:
        """Whether pytest refuses to run without the file."""
        return self.is_applied and (self._is_named or not self.counts_marks)

    def parse(self, data: bytes, path: Path | None = None) -> ListFile:
        """Any version of the list, in the format that the settings give."""
        format_name = self.settings.format or self.layout.list_format
        marker = Marker(self.settings.plain_marker.upper())
        return document.parse(data, path or self.path, format_name, marker)

    def read(self, *, missing_ok: bool = False) -> ListFile:
        """The list. A missing one is an error, unless the project has only marks."""
        data = self.tree.read_or_fail(self.path) if self.is_applied else b""
        if data is None and not missing_ok and self.is_required:
            raise UnwaiveError(
                f"there is no list at {files.display_path(self.path)}; "
                "name it with --waivers or the `waivers` setting, or run `unwaive init`"
            )
        return self.parse(data or b"")

    def save(self, edited: ListFile, original: ListFile) -> None:
        """Writes the list, unless it has changed since `original` was read."""
        existed = original.lines or self.path.exists()
        files.replace(self.path, edited.to_bytes(), original.to_bytes() if existed else None)
