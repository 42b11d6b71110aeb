"""Regular expressions that users write. None of them can hang a run."""

import math
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from unwaive.util.errors import UnwaiveError

MAX_SECONDS = 1.0
MAX_CHARACTERS = 20_000
_MAX_REPEATS = 100_000


@dataclass(frozen=True)
class Pattern:
    text: str
    ignores_case: bool = False

    def check(self) -> "Pattern":
        """Raises ValueError with the reason."""
        counts = (
            re.findall(r"(?<!\\)\{(\d+)", self.text) if len(self.text) <= MAX_CHARACTERS else None
        )
        if counts is None or math.prod(int(count[:9]) or 1 for count in counts) > _MAX_REPEATS:
            raise ValueError("it is too long, or counts too many repeats")
        try:
            re.compile(self.text)
        except (re.error, RecursionError, OverflowError, Warning) as error:
            raise ValueError(str(error)) from None
        return self

    def search(self, subject: str) -> str | None:
        """The text that it found."""
        if self._plain_words is not None:
            return self.text if self._plain_words in subject.lower() else None
        return self._run("search", subject)

    def match(self, subject: str) -> bool:
        return self._run("match", subject) is not None

    @cached_property
    def _plain_words(self) -> str | None:
        """Most patterns are no more than that, and are sought in every failure's text."""
        return (
            self.text.lower()
            if self.ignores_case and re.fullmatch(r"[\w :'/,-]*", self.text)
            else None
        )

    @cached_property
    def _compiled(self) -> Any:
        try:
            import regex

            return regex.compile(self.text, regex.IGNORECASE * self.ignores_case)
        except (
            Exception
        ):  # The plugin must work without it, and it refuses a few things that `re` takes.
            return re.compile(self.text, re.IGNORECASE * self.ignores_case)

    def _run(self, method: str, subject: str) -> str | None:
        run = getattr(self._compiled, method)
        try:
            if isinstance(self._compiled, re.Pattern):
                with _alarm():
                    found = run(subject)
            else:
                found = run(subject, timeout=MAX_SECONDS)
        except TimeoutError:
            raise UnwaiveError(
                f"the pattern {self.text[:80]!r} took over {MAX_SECONDS:g} s on {subject[:60]!r}; "
                "rewrite it without a repeat inside a repeat"
            ) from None
        return str(found[0]) if found else None


@contextmanager
def _alarm() -> Iterator[None]:
    """`re` has no time limit, but heeds a signal. This one counts processor time, so pytest-timeout's is untouched."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return

    def ring(*_: object) -> None:
        raise TimeoutError

    before = signal.signal(signal.SIGVTALRM, ring)
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
