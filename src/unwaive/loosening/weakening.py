"""One way in which a test asks for less."""

from pathlib import Path
from typing import NamedTuple

from unwaive.util.files import shown


class Weakening(NamedTuple):
    path: Path
    line: int
    what: str
    old: str = ""
    new: str = ""

    def __str__(self) -> str:
        lines = " to ".join(f"`{' '.join(text.split())}`" for text in (self.old, self.new) if text)
        return f"{shown(self.path)}:{self.line}: {self.what}: {lines}"
