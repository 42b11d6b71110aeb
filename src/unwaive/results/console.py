"""pytest's console output as the cases of a report, for a run that died before it wrote one."""

import re
from collections.abc import Iterable
from pathlib import Path

from unwaive import ids
from unwaive.ci_conventions import TERMINATED_MESSAGE, TIMED_OUT_PREFIX
from unwaive.results import junit
from unwaive.results.junit import Case
from unwaive.util import files

SUFFIXES = (".log", ".txt", ".out")
_START_BYTES = 4096
# Colours, and what CI systems put before each line.
_DECORATION = re.compile(
    r"\x1b\[[\d;]*[A-Za-z]|^\[?\d{4}-\d\d-\d\dT[\d:.]+Z?\]? (?:\d\d[OE]\+? ?)?|^\d\d:\d\d:\d\d +"
)
_ID = r"(?P<test>[^\s:]+\.py(?:::[^\s\[]+(?:\[.*?\](?=[\s@]|$))?)?)(?:@\S+)?"
_WORD = r"(?P<word>PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN)\b"
_WORD_FIRST = re.compile(rf"(?:\[gw\d+\] (?:\[.*?\] )?)?{_WORD} {_ID}(?: - (?P<message>.*)|\s*)$")
_STARTED = re.compile(rf"{_ID}(?: <- \S+)?(?: (?P<rest>.*))?$")
_ENDED = re.compile(rf"(?:^|\s){_WORD}(?: \(.*\))?\s*(?:\[[ \d/%]+\])?$")
_HEADING = re.compile(r"_+ (?P<phase>ERROR (?:at \w+ of|collecting) )?(?P<name>\S.*?) _+$")
_FRAME = re.compile(r'\s*File "(?P<file>.+\.py)", line \d+,? in (?P<function>test\w*)')
_DEATH = re.compile(r"Fatal Python error: .*|\++ Timeout \++|Segmentation fault|\bKilled$")
_END_OF_RUN = re.compile(r"\b(?:passed|failed|errors?|skipped|no tests ran)\b.* in [\d.]+s")
_VERDICTS = {"FAILED": "failed", "ERROR": "errored", "SKIPPED": "skipped", "XFAIL": "skipped"}


def is_log(path: Path) -> bool:
    """Whether it is a text file that is neither XML nor JSON."""
    if not path.is_file() or path.suffix in (".xml", ".json", ".gz", ".tgz", ".tar", ".xz", ".bz2"):
        return False
    with path.open("rb") as file:
        start = next(files.decode_stream(file, _START_BYTES), "")
    return not start.lstrip().startswith(("<", "{"))


def cases_in(path: Path) -> list[Case]:
    """Each `name` is a whole id, or as much of one as the log shows."""
    with path.open("rb") as file:
        return _Reader().read("".join(files.decode_stream(file)).splitlines())


class _Reader:
    """Follows the results, the tracebacks, and which test is running."""

    def __init__(self) -> None:
        self._cases: dict[str, Case] = {}
        self._errors: dict[str, str] = {}  # by the heading of a traceback: its first `E` line
        self._heading = ""
        self._running: list[str] = []
        self._death = ""
        self._last_frame: re.Match[str] | None = None

    def read(self, lines: Iterable[str]) -> list[Case]:
        for line in lines:
            self._hear(_DECORATION.sub("", line[: junit.MAX_DETAIL]).rstrip())
        for test, case in self._cases.items():
            heading = test.partition("::")[2].replace("::", ".") or test
            if heading in self._errors and junit.VERDICT in case:
                case[junit.DETAIL] = self._errors[heading]  # The summary's is cut to fit a line.
        return [*self._cases.values(), *self._unfinished()]

    def _hear(self, line: str) -> None:
        if result := _WORD_FIRST.match(line):
            self._end(result["test"], result["word"], result["message"] or "")
        elif (started := _STARTED.match(line)) and "::" in started["test"]:
            self._running.append(started["test"])
            self._hear_end(started["rest"] or "")
        elif heading := _HEADING.match(line):
            self._heading = heading["name"]
        elif line.startswith("E   ") and self._heading:
            self._errors.setdefault(self._heading, line[1:].strip())
        elif death := _DEATH.search(line):
            self._death = self._death or death[0].strip("+ ")
        elif _END_OF_RUN.search(line):
            self._running.clear()
            self._death = ""
        else:
            self._last_frame = self._last_frame or (_FRAME.match(line) if self._death else None)
            self._hear_end(line)

    def _hear_end(self, text: str) -> None:
        if self._running and (ended := _ENDED.search(text)):
            self._end(self._running[-1], ended["word"], "")
        elif death := _DEATH.search(text):
            self._death = self._death or death[0].strip("+ ")

    def _end(self, test: str, word: str, message: str) -> None:
        self._running = [other for other in self._running if other != test]
        case = self._cases.setdefault(test, {"classname": "", "name": test})
        if word == "RERUN":
            case[junit.RETRIED] = message or "an attempt failed"
        elif word in _VERDICTS:
            case[junit.VERDICT] = _VERDICTS[word]
            case[junit.DETAIL] = message or case.get(junit.DETAIL, "")

    def _unfinished(self) -> list[Case]:
        """The tests that were running when the log ended."""
        start = TIMED_OUT_PREFIX if self._death == "Timeout" else self._death
        detail = f"{start}: {TERMINATED_MESSAGE}" if start else TERMINATED_MESSAGE
        ending = {"classname": "", junit.VERDICT: "errored", junit.DETAIL: detail}
        if self._running:
            return [ending | {"name": test} for test in dict.fromkeys(self._running)]
        if frame := self._last_frame:
            return [ending | {"name": frame["function"], "file": ids.clean(frame["file"])}]
        return []
