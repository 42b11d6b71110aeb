"""The bot's memory: its own comments, each of which starts with a hidden record."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from unwaive.bot.states import JobStatus, Verb
from unwaive.hosts.forge import Forge
from unwaive.util.errors import UnwaiveError

_RECORD_START = "<!-- unwaive:bot "
_RECORD_END = " -->"
_CANCELLING_VERBS = (Verb.RUN, Verb.KILL, Verb.REUSE_PIPELINE)


class JournalEntry(NamedTuple):
    """The record of a job's start or end."""

    job: int  # the id of the comment that asked
    verb: Verb | None  # None if only another version knows it
    commit: str
    status: JobStatus | None = None  # None until it has ended
    is_full: bool = False  # whether it sets the merge check
    passed: tuple[str, ...] = ()  # stages
    failed: tuple[str, ...] = ()

    def as_json(self) -> dict[str, object]:
        """The stored form. Later versions must go on reading these keys."""
        return {
            "job": self.job,
            "verb": self.verb,
            "commit": self.commit,
            "status": self.status or "",
            "is_full": self.is_full,
            "passed": self.passed,
            "failed": self.failed,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "JournalEntry":
        return cls(
            job=stored["job"],
            verb=_read_verb(stored["verb"]),
            commit=stored["commit"],
            status=_read_status(stored.get("status", "")),
            is_full=stored.get("is_full", False),
            passed=tuple(stored.get("passed", ())),
            failed=tuple(stored.get("failed", ())),
        )


def _read_verb(stored: str) -> Verb | None:
    try:
        return Verb(stored)
    except ValueError:
        return None


def _read_status(stored: str) -> JobStatus | None:
    if not stored:
        return None
    try:
        return JobStatus(stored)
    except ValueError:
        # Another version wrote it. The job has ended, and is not known to have succeeded.
        return JobStatus.UNSTABLE


class Journal:
    """The records of the jobs of one pull request."""

    def __init__(self, forge: Forge, number: int) -> None:
        self._forge = forge
        self._number = number

    def read(self) -> dict[int, JournalEntry]:
        """The entries by the id of the bot's comment, oldest first. Damaged ones are left out."""
        entries = {}
        for comment in self._forge.own_comments(self._number, _RECORD_START):
            record = comment.body.removeprefix(_RECORD_START).partition(_RECORD_END)[0]
            with suppress(ValueError, TypeError, KeyError):
                entries[comment.id] = JournalEntry.from_json(json.loads(record))
        return entries

    def write(self, entry: JournalEntry, text: str) -> int:
        """Posts a comment that holds the entry and shows the text. Gives its id."""
        # A `>` in a stage's name could end the hidden part.
        record = json.dumps(entry.as_json()).replace(">", "\\u003e")
        return self._forge.comment(self._number, f"{_RECORD_START}{record}{_RECORD_END}\n{text}")

    def claim(self, entry: JournalEntry, text: str) -> bool:
        """Writes a job's first entry.

        Gives False if the same event has been taken up, even a moment ago by another job.
        """
        if self._comments_of(entry.job):
            return False
        own = self.write(entry, text)
        if any(comment < own for comment in self._comments_of(entry.job)):
            self._forge.delete_comment(own)
            return False
        return True

    def _comments_of(self, job: int) -> list[int]:
        return [comment for comment, entry in self.read().items() if entry.job == job]

    @contextmanager
    def watching(self, job: int, cancelled: threading.Event, seconds: float) -> Iterator[None]:
        """Sets `cancelled` when the bot takes up a later command that ends running jobs."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(seconds):
                with suppress(UnwaiveError):
                    if self._is_superseded(job):
                        cancelled.set()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()

    def _is_superseded(self, job: int) -> bool:
        entries = self.read().values()
        return any(entry.job > job and entry.verb in _CANCELLING_VERBS for entry in entries)
