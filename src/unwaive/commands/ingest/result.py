"""What an ingest did."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


class StoredCoverage(NamedTuple):
    """One coverage record."""

    commit: str
    platform: str
    tests: int
    is_new: bool


@dataclass
class IngestResult:
    """What the reports held, and how much of it was new."""

    counts: Counter[str] = field(default_factory=Counter)  # of cases, by JUnit's verdict
    reports: int = 0
    repeated: int = 0  # reports that had been read before
    stored: int = 0
    unmapped: int = 0  # cases that fit no known test
    unmapped_names: list[str] = field(default_factory=list)  # of the first few
    near_match: str = ""  # of the first
    platforms: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    coverage: list[StoredCoverage] = field(default_factory=list)
