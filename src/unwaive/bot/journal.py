"""The bot's memory: its own comments, each of which starts with a hidden record."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from unwaive.hosts.forge import Forge
from unwaive.util.errors import UnwaiveError

_MARK = "<!-- unwaive:bot "
_CANCELLING = ("run", "kill", "reuse-pipeline")


class JournalEntry(NamedTuple):
    job: int  # the id of the comment that asked
    verb: str
    commit: str
    status: str = ""  # "" until it has ended
    is_full: bool = False
    passed: tuple[str, ...] = ()  # stages
    failed: tuple[str, ...] = ()

    def as_json(self) -> dict[str, object]:
        """The stored form. Later versions must go on reading these keys."""
        return {
            "job": self.job,
            "verb": self.verb,
            "commit": self.commit,
            "status": self.status,
            "is_full": self.is_full,
            "passed": self.passed,
            "failed": self.failed,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "JournalEntry":
        return cls(
            job=stored["job"],
            verb=stored["verb"],
            commit=stored["commit"],
            status=stored.get("status", ""),
            is_full=stored.get("is_full", False),
            passed=tuple(stored.get("passed", ())),
            failed=tuple(stored.get("failed", ())),
        )


class Journal:
    def __init__(self, forge: Forge, number: int) -> None:
        self._forge, self._number = forge, number

    def read(self) -> dict[int, JournalEntry]:
        """By the id of the bot's comment, oldest first."""
        notes = {}
        for comment in self._forge.own_comments(self._number, _MARK):
            with suppress(ValueError, TypeError, KeyError):
                fields = json.loads(comment.body[len(_MARK) :].partition(" -->")[0])
                notes[comment.id] = JournalEntry.from_json(fields)
        return notes

    def write(self, note: JournalEntry, text: str) -> int:
        record = json.dumps(note.as_json()).replace(">", "\\u003e")
        return self._forge.comment(self._number, f"{_MARK}{record} -->\n{text}")

    def claim(self, note: JournalEntry, text: str) -> bool:
        """False if the same event has been taken up, even a moment ago by another job."""
        if any(other.job == note.job for other in self.read().values()):
            return False
        own = self.write(note, text)
        if any(other.job == note.job and comment < own for comment, other in self.read().items()):
            self._forge.delete_comment(own)
            return False
        return True

    @contextmanager
    def watching(self, job: int, cancelled: threading.Event, seconds: float) -> Iterator[None]:
        """Sets `cancelled` when the bot takes up a later command that ends running jobs."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(seconds):
                with suppress(UnwaiveError):
                    if any(
                        note.job > job and note.verb in _CANCELLING for note in self.read().values()
                    ):
                        cancelled.set()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
