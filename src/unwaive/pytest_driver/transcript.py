"""Follows the probe's file, and turns its events into outcomes."""

import json
import re
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from unwaive.results.outcome import Outcome, Revision, Run, RunMode, Status
from unwaive.results.scores import scores_in

_UNPRINTABLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


class CollectionProblem(NamedTuple):
    """Why a file, folder or class gave no tests."""

    status: Status
    detail: str


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("", text)


@dataclass
class Transcript:
    path: Path
    run: Run
    python: tuple[str, tuple[int, int]] | None = (
        None  # `sys.platform` and version; None until the probe has loaded
    )
    collecting: str | None = None
    problems: dict[str, CollectionProblem] = field(default_factory=dict)
    tests: list[str] | None = None
    deselected: list[str] = field(default_factory=list)
    marked: dict[str, list[str]] = field(default_factory=dict)
    running: str | None = None
    finished: bool = False
    last_heard: float = field(default_factory=time.monotonic)
    _source: str = ""
    _offset: int = 0

    @classmethod
    def begin(cls, path: Path, run: Run) -> "Transcript":
        """The file names its run, so that it can be read after the sweep that began it has been killed."""
        header = json.dumps([run.key, run.platform, run.revision, run.mode]).encode() + b"\n"
        path.write_bytes(header)
        return cls(path, run, _offset=len(header))

    @classmethod
    def reopen(cls, path: Path) -> "Transcript":
        with path.open("rb") as file:
            header = file.readline()
        key, platform, revision, mode = json.loads(header)
        return cls(
            path, Run(key, platform, Revision(*revision), "", RunMode(mode)), _offset=len(header)
        )

    def read(self) -> list[Outcome]:
        """The tests that have ended since the last call."""
        if not self.path.exists():
            return []
        with self.path.open("rb") as file:
            file.seek(self._offset)
            whole_lines = b"".join(file.read().rpartition(b"\n")[:2])
        self._offset += len(whole_lines)
        if whole_lines:
            self.last_heard = time.monotonic()
        return [outcome for line in whole_lines.splitlines() if (outcome := self._hear(line))]

    def forget(self) -> None:
        self.path.unlink()

    def outcome(self, test: str, status: Status, detail: str) -> Outcome:
        """An outcome that the probe could not report itself."""
        duration = time.monotonic() - self.last_heard if test == self.running else 0
        return Outcome(
            test, status, self.run, time.time(), duration, self._source, printable(detail)
        )

    def _hear(self, line: bytes) -> Outcome | None:
        try:
            event: Any = json.loads(line)
        except ValueError:
            return None  # A test wrote to a descriptor that was not its own.
        match event:
            case {"event": "loaded"}:
                self.run = replace(self.run, environment=event["environment"])
                self.python = event["system"], (event["python"][0], event["python"][1])
            case {"event": "collecting"}:
                self.collecting = event["name"]
            case {"event": "uncollected"}:
                self.problems[event["name"]] = CollectionProblem(
                    Status(event["status"]), printable(event["detail"])
                )
                self.collecting = None
            case {"event": "collected"}:
                self.tests, self.deselected, self.marked = (
                    event["tests"],
                    event["deselected"],
                    event["marked"],
                )
            case {"event": "started"}:
                self.running, self._source = event["test"], event["source"]
            case {"event": "ended"} if self.running:
                test, self.running = self.running, None
                scores = ", ".join(event["scores"]) or scores_in("\n".join(event["log"]))
                status, detail = Status(event["status"]), printable(event["detail"] or scores)
                return Outcome(
                    test, status, self.run, event["time"], event["duration"], self._source, detail
                )
            case {"event": "finished"}:
                self.finished = True
        return None
