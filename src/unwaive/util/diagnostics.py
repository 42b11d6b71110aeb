"""A finding about one place in one file."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class Severity(StrEnum):
    """How much a diagnostic matters."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True)
class Diagnostic:
    """A message about a stretch of one line. Lines and columns count from 1."""

    code: str
    severity: Severity
    path: Path
    line: int
    column: int
    message: str
    length: int = 1
    source: str = ""  # the line's text
    test: str | None = None
    scope: str | None = None
    suggestions: tuple[str, ...] = ()
    fixable: bool = False
