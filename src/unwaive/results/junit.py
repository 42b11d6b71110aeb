"""JUnit XML, streamed. No tree is built, and a document that declares an entity is refused."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from operator import itemgetter
from typing import IO
from xml.parsers import expat

from unwaive.errors import UnwaiveError
from unwaive.results.scores import scores_in

MOST_BYTES = 8 << 30
MOST_DEPTH = 100
MOST_TAG_BYTES = 32 << 20
_MOST_TEXT = 1 << 20
_MOST_DETAIL = 4000
_CHUNK = 1 << 16  # The cases of one chunk stay in the processor's cache.
_RANKS = {"passed": 0, "skipped": 1, "failed": 2, "errored": 3}
_VERDICTS = {"error": "errored", "failure": "failed", "skipped": "skipped"}
_RETRIES = frozenset(["flakyFailure", "flakyError", "rerunFailure", "rerunError", "rerun"])
_WITH_TEXT = frozenset([*_VERDICTS, *_RETRIES, "system-out", "system-err"])
_FLAGS = frozenset(["status", "result", "isrerun"])
_NOT_RUN = frozenset(["notrun", "disabled", "skipped", "suppressed"])

# A `testcase` element's attributes, and under these keys what its children said. A plain pass has none of them.
Case = dict[str, str]
NOTED, VERDICT, KIND, DETAIL, RETRIED, SCORES = "<noted", "<verdict", "<kind", "<detail", "<retried", "<scores"


class Reader:
    def __init__(self, name: str) -> None:
        self.name = name
        self.time: float | None = None
        self._done: list[Case] = []
        self._case: Case | None = None
        self._depth = self._case_depth = 0
        self._child: dict[str, str] = {}
        self._text = ""

    def batches(self, stream: IO[bytes]) -> Iterator[list[Case]]:
        chunk = stream.read(_CHUNK)
        decoder = codecs.getincrementaldecoder(_encoding(chunk))("replace")
        self._parser = parser = expat.ParserCreate("utf-8", intern=None)
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start_root, self._end
        parser.EntityDeclHandler = lambda *_: self._refuse("declares an entity, and those are never expanded")
        size = 0
        try:
            while chunk:
                data = decoder.decode(chunk).encode(errors="replace")
                parser.Parse(data if size else data.lstrip())
                size += len(data)
                if size > MOST_BYTES or size - parser.CurrentByteIndex > MOST_TAG_BYTES:
                    self._refuse(f"is over {MOST_BYTES >> 30} GB, or has a tag of over {MOST_TAG_BYTES >> 20} MB")
                yield self._done
                self._done = []
                chunk = stream.read(_CHUNK)
            parser.Parse(b"", True)
        except expat.ExpatError as error:
            self._refuse(f"is cut short or is not XML ({error})")
        yield self._done

    def _refuse(self, problem: str) -> None:
        raise UnwaiveError(f"{self.name} {problem}; nothing was stored, so mend it or leave it out")

    def _start_root(self, tag: str, attributes: dict[str, str]) -> None:
        if tag not in ("testsuites", "testsuite", "testcase", "testrun"):
            self._refuse(f"is not a JUnit report: it starts with <{tag[:40]}>")
        self._parser.StartElementHandler = self._start
        self._start(tag, attributes)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if tag == "testcase" and self._case is None:
            self._case, self._case_depth = attributes, self._depth
            if (
                len(attributes) != 3
                or "classname" not in attributes
                or "time" not in attributes
                or "name" not in attributes
            ):
                self._note_attributes(attributes)
        elif self._depth > MOST_DEPTH:
            self._refuse(f"is nested more than {MOST_DEPTH} levels deep")
        elif self._case is None:
            self.time = self.time or _time(attributes.get("timestamp"))
        elif tag == "property" and attributes.get("name") == "unwaive.scores":
            self._case[NOTED] = self._case[SCORES] = attributes.get("value", "")[:_MOST_DETAIL]
        elif tag in _WITH_TEXT and self._depth == self._case_depth + 1:
            self._child, self._text = attributes, ""
            self._parser.CharacterDataHandler = self._hear

    def _note_attributes(self, case: Case) -> None:
        if not (_FLAGS.isdisjoint(case) and "classname" in case and "name" in case and "time" in case):
            case[NOTED] = ""
        if case.get("status") in _NOT_RUN or case.get("result") in _NOT_RUN:
            case[VERDICT] = "skipped"

    def _hear(self, text: str) -> None:
        self._text += text
        if len(self._text) > 2 * _MOST_TEXT:
            self._text = self._text[-_MOST_TEXT:]

    def _end(self, tag: str) -> None:
        case = self._case
        if case is not None:
            if self._depth == self._case_depth:
                self._done.append(case)
                self._case = None
            elif tag in _WITH_TEXT and self._depth == self._case_depth + 1:
                self._parser.CharacterDataHandler = None
                self._note(case, tag)
        self._depth -= 1

    def _note(self, case: Case, tag: str) -> None:
        text = self._text.strip()
        if scores := scores_in(text):
            case[NOTED] = case.setdefault(SCORES, scores)
        if tag.startswith("system-"):
            return
        case[NOTED] = ""
        summary = self._child.get("message") or text.rpartition("\n")[2]
        detail = f"{summary.strip()[:_MOST_DETAIL]}\n{text[-_MOST_DETAIL:]}".strip()
        if tag in _RETRIES:
            case.setdefault(RETRIED, detail)
        elif tag in _VERDICTS and _RANKS[_VERDICTS[tag]] > _RANKS[case.get(VERDICT, "passed")]:
            case[VERDICT], case[KIND], case[DETAIL] = _VERDICTS[tag], self._child.get("type", ""), detail


def seconds_of(cases: list[Case]) -> list[float]:
    """0 for a case whose time makes no sense."""
    with suppress(KeyError, ValueError):
        taken = list(map(float, map(itemgetter("time"), cases)))
        if math.isfinite(sum(taken)) and min(taken, default=0) >= 0:
            return taken
    return [0.0] if len(cases) == 1 else [seconds_of([case])[0] for case in cases]


def _encoding(start: bytes) -> str:
    """The bytes are believed before the declaration: some tools declare UTF-16 and write ASCII."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start[:2] in (b"<\0", b"\0<"):
        return "utf-16-le" if start[0] else "utf-16-be"
    is_western = re.match(rb"""<\?xml[^>]*encoding=["'](iso-8859-1|latin-?1|windows-1252)["']""", start, re.IGNORECASE)
    return "cp1252" if is_western else "utf-8-sig"


def _time(stamp: str | None) -> float | None:
    try:
        return datetime.fromisoformat(stamp).timestamp() if stamp else None
    except (ValueError, OverflowError, OSError):
        return None
