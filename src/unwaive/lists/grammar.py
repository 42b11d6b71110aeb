"""One line of a list.

    [full:SCOPE/]NAME [MARKER [(REASON)]] [# comment]

NAME may hold anything, so a marker or a `#` counts only where the name's brackets and quotes are closed.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from unwaive import ids
from unwaive.lists.lines import BLANKS, may_hold_entry
from unwaive.lists.waiver import Marker, Waiver
from unwaive.util.diagnostics import Severity
from unwaive.util.patterns import Pattern

MAX_CHARACTERS = 20_000
_BOUNDARY = re.compile(
    r"(?<!\s)(?<!\s-[km])\s+(?P<marker>SKIP|XFAIL|UNSTABLE)(?=$|[\s(#:])|(?<=[\s\]])#|#(?=\s|$)",
    re.IGNORECASE,
)
# Nearly every real line has this shape, and the plugin reads every line at the start of every run.
_COMMON = re.compile(
    r"(?:full:([\w-]+)/)?(\w[\w-]*(?:/[\w-]+)*\.py(?:::\w+)+(?:\[[^][$<]*\])?)"
    r"(?: (SKIP|XFAIL) \(([^()\s$<](?:[^()$<]*[^()\s$<])?)\))?\r?\n?"
)
_BRACKET_OR_QUOTE = re.compile(r"""[][]|(?<=[\s=])["']""")
_MARKERS = {marker.value: marker for marker in Marker}  # Quicker than calling the enum.
_PARENTHESIS = re.compile(r"[()]")
_TEMPLATE = re.compile(r"^%|\$\{|</?%|%>|\s\\$")
_CONFLICT = re.compile(r"([<>=|])\1{6}(\s|$)")
_NO_TEMPLATES = "template syntax is never executed here; write the line out in full, with full:PLATFORM/ as its condition"


class Problem(NamedTuple):
    column: int
    message: str
    severity: Severity = Severity.ERROR


class BadLine(Exception):
    """The line gives no entry."""

    def __init__(self, column: int, message: str) -> None:
        self.problem = Problem(column, message)


def entries_on(lines: Iterable[str]) -> Iterator[Waiver]:
    """The entries on those of the lines that can be parsed."""
    for line in filter(may_hold_entry, lines):
        with suppress(BadLine):
            yield parse_line(line, 0)[0]


def parse_line(text: str, number: int) -> tuple[Waiver, Problem | None]:
    """The entry on a line that is neither blank nor a comment, and any doubt about it. Columns count from 0."""
    if len(text) > MAX_CHARACTERS:
        raise BadLine(0, f"a line has at most {MAX_CHARACTERS:,} characters; shorten it")
    if common := _COMMON.fullmatch(text):
        scope, test, marker, reason = common.groups()
        return Waiver(number, test, scope, _MARKERS.get(marker), reason, "", 0, common.end(2)), None
    text = text.rstrip(BLANKS)
    start = len(text) - len(text.lstrip(BLANKS))
    if _CONFLICT.match(text):
        raise BadLine(0, "a merge conflict marker; finish the merge and delete it")
    end, marker, reason, comment, doubt = _split(text, start)
    name = text[start:end].rstrip(BLANKS)
    if template := _TEMPLATE.search(name.partition("[")[0]) or _TEMPLATE.search(
        name, name.rfind("]") + 1
    ):
        raise BadLine(start + template.start(), _NO_TEMPLATES)
    if marker and not doubt and (template := re.search(r"\$\{|<%", text)):
        doubt = Problem(
            template.start(),
            "looks like template syntax, which is never executed here; it is read as text",
            Severity.WARNING,
        )
    scope, test = split_scope(name, start)
    _check_name(test, start)
    return Waiver(number, test, scope, marker, reason, comment, start, start + len(name)), doubt


def split_scope(name: str, start: int = 0) -> tuple[str | None, str]:
    if name[:5].lower() != "full:" or name[5:6] == ":":
        return None, ids.clean(name)
    scope, _, test = name[5:].replace("\\", "/", "/" not in ids.path_of(name)).partition("/")
    if not (scope.strip() and test.strip()) or "::" in scope:
        raise BadLine(start, "a scope needs a name and a slash; write full:PLATFORM/TEST")
    return scope.strip(), ids.clean(test.strip())


def _check_name(test: str, start: int) -> None:
    if not test or re.match(r"(SKIP|XFAIL)($|\s*\()", test):
        raise BadLine(start, "no test is named; put its id first on the line")
    if regexp := ids.regexp_of(test):
        try:
            Pattern(regexp[1]).check()
        except ValueError as error:
            raise BadLine(
                start + len(regexp[0]) + 3, f"not a regular expression ({error}); correct it"
            ) from None
    elif test.endswith("@regexp"):
        raise BadLine(start, 'a regular expression is written test[r"PATTERN"]@regexp')


def _split(text: str, start: int) -> tuple[int, Marker | None, str | None, str, Problem | None]:
    first_error: BadLine | None = None
    for boundary in _boundaries(text, start):
        if not boundary["marker"]:
            if first_error:
                break
            return boundary.start(), None, None, text[boundary.end() :].strip(), None
        try:
            return (
                boundary.start(),
                Marker(boundary["marker"].upper()),
                *_tail(text, boundary.end()),
            )
        except BadLine as error:
            first_error = first_error or error
    # In `test[a] skip b]` the supposed marker is part of the parameters.
    if first_error and not (text.endswith("]") and text.count("]") > text.count("[")):
        raise first_error
    return len(text), None, None, "", None


def _boundaries(text: str, start: int) -> Iterator[re.Match[str]]:
    """Where the name may end. A `]` is the last resort, for parameters with a stray `[` in them."""
    unbalanced = []
    depth, position, quoted_until = 0, start, 0
    for boundary in _BOUNDARY.finditer(text, start):
        for token in _BRACKET_OR_QUOTE.finditer(text, position, boundary.start()):
            if token.start() < quoted_until:
                continue
            if token[0] in "[]":
                depth = depth + 1 if token[0] == "[" else max(depth - 1, 0)
            elif not depth:
                quoted_until = text.find(token[0], token.end()) + 1
        position = boundary.start()
        if not depth and position >= quoted_until:
            yield boundary
        elif text[start:position].rstrip().endswith(("]", "]@regexp")):
            unbalanced.append(boundary)
    if depth or not unbalanced:
        yield from unbalanced


def _tail(text: str, position: int) -> tuple[str | None, str, Problem | None]:
    opening = len(text) - len(text[position:].lstrip())
    if text[opening : opening + 1] in ("", "#"):
        return None, text[opening + 1 :].strip(), None
    if text[opening] != "(":
        raise BadLine(
            opening, f"a reason stands in parentheses; write ({text[opening:].lstrip(': ')})"
        )
    closing = _closing(text, opening)
    reason = text[opening + 1 : closing].strip()
    if not reason:
        raise BadLine(
            opening, "the reason is empty; put the bug's link between the parentheses, or drop them"
        )
    rest = text[closing + 1 :].strip()
    if rest and rest[0] != "#":
        column = text.index(rest, closing + 1)
        return (
            reason,
            rest,
            Problem(
                column,
                "text after the reason has no effect; move it inside, or put # before it",
                Severity.WARNING,
            ),
        )
    return reason, rest[1:].strip(), None


def _closing(text: str, opening: int) -> int:
    """The parenthesis that ends the reason, even if the reason's own are unbalanced."""
    depth, closing = 0, None
    for token in _PARENTHESIS.finditer(text, opening):
        depth += 1 if token[0] == "(" else -1
        if token[0] == ")" and depth <= 0 and (closing is None or depth < 0):
            closing, depth = token.start(), 0
            if text[token.end() :].lstrip()[:1] in ("", "#"):
                break
    closing = closing or text.rfind(")")
    if closing < opening:
        raise BadLine(opening, "this parenthesis is never closed; add ) after the reason")
    return closing
