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


class Mishap(NamedTuple):
    """Why a test did not pass, or why a file, folder or class gave no tests."""

    status: Status
    detail: str
    lacks_import: bool = False

    def in_collection(self) -> "Mishap":
        return self._replace(detail=f"collection: {self.detail}")


class Interpreter(NamedTuple):
    """The Python that runs the tests."""

    system: str  # `sys.platform`
    version: tuple[int, int]


def printable(text: str) -> str:
    """The text without colour codes, and without what a terminal or a database would refuse."""
    return _UNPRINTABLE.sub("", text)


@dataclass
class Transcript:
    """What one pytest process has said so far."""

    path: Path
    run: Run
    interpreter: Interpreter | None = None  # None until the probe has loaded
    collecting: str | None = None
    problems: dict[str, Mishap] = field(default_factory=dict)  # of collection
    tests: list[str] | None = None  # None until collection has ended
    deselected: list[str] = field(default_factory=list)
    marked: dict[str, list[str]] = field(default_factory=dict)  # the tests of each lifted mark
    has_unmatched_path: bool = False  # pytest was given a file that it has no way to collect
    running: str | None = None
    finished: bool = False
    last_heard: float = field(default_factory=time.monotonic)
    _source: str = ""  # the hash of the running test's file
    _offset: int = 0

    @classmethod
    def begin(cls, path: Path, run: Run) -> "Transcript":
        """Starts the file. It names its run, so that it can be read after a sweep is killed."""
        revision = [run.revision.commit, run.revision.changes]
        header = json.dumps([run.key, run.platform, revision, run.mode]).encode() + b"\n"
        path.write_bytes(header)
        return cls(path, run, _offset=len(header))

    @classmethod
    def reopen(cls, path: Path) -> "Transcript":
        with path.open("rb") as file:
            header = file.readline()
        key, platform, revision, mode = json.loads(header)
        run = Run(key, platform, Revision(*revision), "", RunMode(mode))
        return cls(path, run, _offset=len(header))

    def read(self) -> list[Outcome]:
        """The tests that have ended since the last call."""
        if not self.path.exists():
            return []
        with self.path.open("rb") as file:
            file.seek(self._offset)
            unread = file.read()
        whole_lines = unread[: unread.rfind(b"\n") + 1]
        self._offset += len(whole_lines)
        if whole_lines:
            self.last_heard = time.monotonic()
        return list(filter(None, map(self._hear, whole_lines.splitlines())))

    def forget(self) -> None:
        self.path.unlink()

    def outcome(self, test: str, mishap: Mishap) -> Outcome:
        """An outcome that the probe could not report itself."""
        return Outcome(
            test,
            mishap.status,
            self.run,
            time.time(),
            duration=time.monotonic() - self.last_heard if test == self.running else 0,
            source=self._source,
            detail=printable(mishap.detail),
            lacks_import=mishap.lacks_import,
        )

    def _hear(self, line: bytes) -> Outcome | None:
        try:
            event = json.loads(line)
        except ValueError:
            return None  # A test wrote to a descriptor that was not its own.
        match event:
            case {"event": "loaded"}:
                self.run = replace(self.run, environment=event["environment"])
                self.interpreter = Interpreter(event["system"], tuple(event["python"]))
            case {"event": "collecting"}:
                self.collecting = event["name"]
            case {"event": "uncollected"}:
                self.problems[event["name"]] = _mishap_in(event)
                self.collecting = None
            case {"event": "unmatched"}:
                self.has_unmatched_path = True
            case {"event": "collected"}:
                self.tests = event["tests"]
                self.deselected = event["deselected"]
                self.marked = event["marked"]
            case {"event": "started"}:
                self.running = event["test"]
                self._source = event["source"]
            case {"event": "ended"} if self.running:
                return self._end(self.running, event)
            case {"event": "finished"}:
                self.finished = True
        return None

    def _end(self, test: str, event: dict[str, Any]) -> Outcome:
        self.running = None
        outcome = self.outcome(test, _mishap_in(event))
        scores = ", ".join(event["scores"]) or scores_in("\n".join(event["log"]))
        detail = outcome.detail or printable(scores)
        return outcome._replace(time=event["time"], duration=event["duration"], detail=detail)


def _mishap_in(event: dict[str, Any]) -> Mishap:
    lacks_import = event.get("lacks_import", False)
    return Mishap(Status(event["status"]), printable(event["detail"]), lacks_import)
