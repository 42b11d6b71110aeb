"""JUnit XML, streamed. No tree is built, and a document that declares an entity is refused."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from operator import itemgetter
from typing import IO, NamedTuple
from xml.parsers import expat

from unwaive.results.scores import scores_in
from unwaive.util import files
from unwaive.util.errors import UnwaiveError

MAX_BYTES = 8 << 30
MAX_DEPTH = 100
MAX_TAG_BYTES = 32 << 20
_MAX_TEXT = 1 << 20
_MAX_DETAIL = 4000
_RANKS = {"passed": 0, "skipped": 1, "failed": 2, "errored": 3}
_VERDICTS = {"error": "errored", "failure": "failed", "skipped": "skipped"}
_RETRIES = frozenset(["flakyFailure", "flakyError", "rerunFailure", "rerunError", "rerun"])
_WITH_TEXT = frozenset([*_VERDICTS, *_RETRIES, "system-out", "system-err"])
_NOT_RUN = frozenset(["notrun", "disabled", "skipped", "suppressed"])

# A `testcase` element's attributes, and under these keys what its children said.
Case = dict[str, str]
VERDICT, KIND, DETAIL, RETRIED, SCORES = "<verdict", "<kind", "<detail", "<retried", "<scores"
_PLAIN = "classname", "name", "time"
_NOT_PLAIN = frozenset(["status", "result", "isrerun", VERDICT, RETRIED, SCORES])
_plain_values = itemgetter(*_PLAIN)


class Batch(NamedTuple):
    plain: list[
        tuple[str, str, str]
    ]  # passes with no more to them than a class name, a name and a time
    others: list[Case]

    def cases(self) -> list[Case]:
        return [*(dict(zip(_PLAIN, values, strict=True)) for values in self.plain), *self.others]


class Reader:
    def __init__(self, name: str) -> None:
        self.name = name
        self.time: float | None = None
        self._done = Batch([], [])
        self._case: Case | None = None
        self._ends: list[str] = []  # end tags, put off until something depends on them
        self._depth = self._case_depth = 0
        self._child: dict[str, str] = {}
        self._text = ""

    def batches(self, stream: IO[bytes]) -> Iterator[Batch]:
        self._parser = parser = expat.ParserCreate("utf-8", intern=None)
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start_root, self._ends.append
        parser.EntityDeclHandler = lambda *_: self._refuse(
            "declares an entity, and those are never expanded"
        )
        size = 0
        try:
            for text in files.decode_stream(stream):
                data = text.encode(errors="replace")
                parser.Parse(data if size else data.lstrip())
                size += len(data)
                if size > MAX_BYTES or size - parser.CurrentByteIndex > MAX_TAG_BYTES:
                    self._refuse(
                        f"is over {MAX_BYTES >> 30} GB, or has a tag of over {MAX_TAG_BYTES >> 20} MB"
                    )
                yield self._done
                self._done = Batch([], [])
            parser.Parse(b"", True)
            self._catch_up()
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
        """One case after another is nearly all of a report, so that comes first."""
        case = self._case
        if (
            tag == "testcase"
            and case is not None
            and len(self._ends) == 1
            and self._depth == self._case_depth
        ):
            self._ends.pop()
            self._finish(case)
            self._case = attributes
            return
        self._catch_up()
        self._depth += 1
        if tag == "testcase" and self._case is None:
            self._case, self._case_depth = attributes, self._depth
        elif self._depth > MAX_DEPTH:
            self._refuse(f"is nested more than {MAX_DEPTH} levels deep")
        elif self._case is None:
            self.time = self.time or _time(attributes.get("timestamp"))
        elif tag == "property" and attributes.get("name") == "unwaive.scores":
            self._case[SCORES] = attributes.get("value", "")[:_MAX_DETAIL]
        elif tag in _WITH_TEXT and self._depth == self._case_depth + 1:
            self._child, self._text = attributes, ""
            self._parser.CharacterDataHandler, self._parser.EndElementHandler = (
                self._hear,
                self._end,
            )

    def _finish(self, case: Case) -> None:
        try:
            if len(case) == len(_PLAIN) or _NOT_PLAIN.isdisjoint(case):
                self._done.plain.append(_plain_values(case))
                return
        except KeyError:
            pass
        if case.get("status") in _NOT_RUN or case.get("result") in _NOT_RUN:
            case.setdefault(VERDICT, "skipped")
        self._done.others.append(case)

    def _hear(self, text: str) -> None:
        self._text += text
        if len(self._text) > 2 * _MAX_TEXT:
            self._text = self._text[-_MAX_TEXT:]

    def _catch_up(self) -> None:
        for tag in self._ends:
            self._end(tag)
        self._ends.clear()

    def _end(self, tag: str) -> None:
        case = self._case
        if case is not None:
            if self._depth == self._case_depth:
                self._finish(case)
                self._case = None
            elif tag in _WITH_TEXT and self._depth == self._case_depth + 1:
                self._parser.CharacterDataHandler, self._parser.EndElementHandler = (
                    None,
                    self._ends.append,
                )
                self._note(case, tag)
        self._depth -= 1

    def _note(self, case: Case, tag: str) -> None:
        text = self._text.strip()
        if scores := scores_in(text):
            case.setdefault(SCORES, scores)
        if tag.startswith("system-"):
            return
        summary = self._child.get("message") or text.rpartition("\n")[2]
        detail = f"{summary.strip()[:_MAX_DETAIL]}\n{text[-_MAX_DETAIL:]}".strip()
        if tag in _RETRIES:
            case.setdefault(RETRIED, detail)
        elif tag in _VERDICTS and _RANKS[_VERDICTS[tag]] > _RANKS[case.get(VERDICT, "passed")]:
            case[VERDICT], case[KIND], case[DETAIL] = (
                _VERDICTS[tag],
                self._child.get("type", ""),
                detail,
            )


def seconds_of(times: Sequence[str]) -> list[float]:
    """0 for a time that makes no sense."""
    with suppress(ValueError):
        taken = list(map(float, times))
        if math.isfinite(sum(taken)) and min(taken, default=0) >= 0:
            return taken
    return [0.0] if len(times) == 1 else [seconds_of([each])[0] for each in times]


def _time(stamp: str | None) -> float | None:
    try:
        return datetime.fromisoformat(stamp).timestamp() if stamp else None
    except (ValueError, OverflowError, OSError):
        return None
