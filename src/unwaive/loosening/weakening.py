"""One way in which a test asks for less."""

from pathlib import Path
from typing import NamedTuple

from unwaive.util.files import display_path


class Weakening(NamedTuple):
    path: Path
    line: int
    what: str
    old: str = ""
    new: str = ""

    def __str__(self) -> str:
        lines = " to ".join(f"`{' '.join(text.split())}`" for text in (self.old, self.new) if text)
        return f"{display_path(self.path)}:{self.line}: {self.what}: {lines}"
