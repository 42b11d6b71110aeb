"""The parameter part of an id, as a row of axes.

In `test_add[int8-3]` the case is `int8-3`. Each `parametrize` or parametrised fixture is an axis
that gives one part of it. A case is matched axis by axis, as their product may be huge.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from string import digits
from typing import NamedTuple

from unwaive.util import wildcards

# The id of one parameter set: a piece for each value, None where that is not known.
Row = tuple[str | None, ...]
# The fixed texts of an id, between which stand pieces that are not known.
IdPattern = tuple[str, ...]

_ANY_ID: IdPattern = ("", "")
_UNKNOWN_PIECE = "\0"
_MAX_PATTERNS = 2000
_MAX_PIECES = 200
_MAX_LISTED_CASES = 20_000
_MAX_DIGITS_OF_A_DUPLICATE = 6
_CONTROL_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), 127)}
_CONTROL_ESCAPES |= {ord("\t"): "\\t", ord("\n"): "\\n", ord("\r"): "\\r"}


def escape(value: str | bytes) -> str:
    """The value as pytest spells it in an id: in printable ASCII."""
    if isinstance(value, bytes):
        text = value.decode("ascii", "backslashreplace")
    else:
        text = value.encode("unicode_escape").decode()
    return text.translate(_CONTROL_ESCAPES)


@dataclass(frozen=True)
class Axis:
    """The ids that one `parametrize`, or one fixture's `params`, can put into a case."""

    ids: tuple[str, ...] = ()
    patterns: tuple[IdPattern, ...] = ()  # for the rows that have unknown pieces
    reason: str = ""  # what the patterns depend on
    may_be_absent: bool = False

    @classmethod
    def unknown(cls, reason: str, *, may_be_absent: bool = False) -> "Axis":
        """An axis that may have any id."""
        return cls(patterns=(_ANY_ID,), reason=reason, may_be_absent=may_be_absent)

    @classmethod
    def of(cls, rows: Sequence[Row], reason: str) -> "Axis":
        """The axis with these rows. `reason` says what their unknown pieces depend on."""
        ids = []
        patterns = set()
        for row in rows:
            text = "-".join(_UNKNOWN_PIECE if piece is None else piece for piece in row)
            if _UNKNOWN_PIECE in text:
                patterns.add(tuple(text.split(_UNKNOWN_PIECE)))
            else:
                ids.append(text)
        if len(patterns) > _MAX_PATTERNS:
            patterns = {_ANY_ID}
        return cls(_number_duplicates(ids), tuple(patterns), reason)

    @cached_property
    def _known_ids(self) -> frozenset[str]:
        return frozenset(self.ids)

    def holds(self, text: str) -> bool | None:
        """Whether this is one of its ids; None if that is not known.

        A known id is in doubt too when an unknown one may equal it, because pytest would then
        number both.
        """
        if self.patterns:
            for stem in _stems(text):
                if any(wildcards.fits(stem, pattern) for pattern in self.patterns):
                    return None
        return text in self._known_ids


# The axes of one test, in the order in which pytest joins them.
Layout = Sequence[Axis]


def _number_duplicates(ids: list[str]) -> tuple[str, ...]:
    """Makes ids unique as pytest does: `a, a, 1, 1` become `a0, a1, 1_0, 1_1`."""
    totals = Counter(ids)
    in_use = Counter(ids)
    next_number = Counter[str]()
    unique = []
    for text in ids:
        if totals[text] == 1:
            unique.append(text)
            continue
        stem = f"{text}_" if text[-1:].isdigit() else text
        number = next_number[text]
        while in_use[f"{stem}{number}"]:
            number += 1
        next_number[text] = number + 1
        numbered = f"{stem}{number}"
        in_use[text] -= 1
        in_use[numbered] += 1
        unique.append(numbered)
    return tuple(unique)


def _stems(text: str) -> list[str]:
    """The text, and all that it may have been before it got a duplicate's number."""
    stems = [text]
    final_digits = len(text) - len(text.rstrip(digits))
    for cut in range(1, min(final_digits, _MAX_DIGITS_OF_A_DUPLICATE) + 1):
        stem = text[:-cut]
        stems.append(stem)
        if stem.endswith("_"):
            stems.append(stem[:-1])
    return stems


def match(layout: Layout, case: str) -> bool | None:
    """Whether some combination has this id; None if that depends on what is not known."""
    # Ids may hold dashes themselves, so an axis's id may end at any dash.
    ends = [dash.start() for dash in re.finditer("-", case)]
    ends.append(len(case))
    if len(ends) > _MAX_PIECES:
        return None
    starts = {0: True}
    for axis in layout:
        starts = _starts_after(axis, case, starts, ends)
    past_the_end = len(case) + 1
    if past_the_end not in starts:
        return False
    return True if starts[past_the_end] else None


def _starts_after(
    axis: Axis, case: str, starts: dict[int, bool], ends: list[int]
) -> dict[int, bool]:
    """Where in the case the next axis may start, given where this one may.

    With each position goes whether the way there is sure.
    """
    following = dict.fromkeys(starts, False) if axis.may_be_absent else {}
    for start, is_sure in starts.items():
        for end in ends:
            if end < start:
                continue
            holds = axis.holds(case[start:end])
            if holds and is_sure:
                following[end + 1] = True
            elif holds is not False:
                following.setdefault(end + 1, False)
    return following


def join_cases(choices: Sequence[Sequence[str]], limit: int) -> list[str]:
    """The first cases that take one id from each choice. Without axes there is no case."""
    if not choices:
        return []
    return ["-".join(row) for row in islice(product(*choices), limit)]


class Listing(NamedTuple):
    """Some cases of a test."""

    cases: list[str]
    is_complete: bool


def list_cases(layout: Layout) -> Listing:
    """Spells the cases out for a regular expression, which cannot be matched axis by axis."""
    cases = join_cases([axis.ids for axis in layout], _MAX_LISTED_CASES)
    has_unknown_ids = any(axis.patterns for axis in layout)
    return Listing(cases, is_complete=len(cases) < _MAX_LISTED_CASES and not has_unknown_ids)
