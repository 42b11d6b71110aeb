"""How to start one pytest, and how long it may take."""

import math
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from unwaive.lists.waiver import SourceMark


@dataclass(frozen=True)
class Suite:
    """How to start one pytest."""

    root: Path
    command: tuple[str, ...]  # `{probe_dir}` in it stands for the folder that PYTHONPATH needs
    arguments: tuple[str, ...]
    env: Mapping[str, str]
    pythonpath: tuple[Path, ...] = ()
    # Python would take a file that changes within a second, and keeps its size, for the one that
    # it compiled. So no bytecode is written where files change that fast.
    changes_quickly: bool = False
    # The marks to lift, by their waivers' lookup keys.
    marks: Mapping[str, SourceMark] = field(default_factory=dict)


@dataclass(frozen=True)
class Limits:
    """Time limits, in seconds."""

    test: float
    collection: float
    deadline: float = math.inf  # on the monotonic clock
    # Set from another thread, it ends the run as the deadline would.
    interrupted: threading.Event = field(default_factory=threading.Event)

    def remaining(self) -> float:
        return 0 if self.interrupted.is_set() else self.deadline - time.monotonic()
