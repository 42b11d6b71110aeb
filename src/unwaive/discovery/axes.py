"""The parameter part of an id, as a row of axes. An id is matched against the axes; their product is never made."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product

from unwaive.util import wildcards

# The id of one parameter set: a piece for each value, None where that is not known.
Row = tuple[str | None, ...]
_MAX_PATTERNS = 2000
_CONTROL = {code: f"\\x{code:02x}" for code in (*range(32), 127)} | {9: "\\t", 10: "\\n", 13: "\\r"}


def escaped(value: str | bytes) -> str:
    text = (
        value.decode("ascii", "backslashreplace")
        if isinstance(value, bytes)
        else value.encode("unicode_escape").decode()
    )
    return text.translate(_CONTROL)


@dataclass(frozen=True)
class Axis:
    ids: tuple[str, ...] = ()
    # Rows with unknown pieces, each as the fixed texts between them.
    patterns: tuple[tuple[str, ...], ...] = ()
    reason: str = ""  # what the patterns depend on
    may_be_absent: bool = False

    @classmethod
    def open(cls, reason: str, *, may_be_absent: bool = False) -> "Axis":
        return cls((), (("", ""),), reason, may_be_absent)

    @classmethod
    def of(cls, rows: Sequence[Row], reason: str) -> "Axis":
        texts = ["-".join("\0" if piece is None else piece for piece in row) for row in rows]
        patterns = {tuple(text.split("\0")) for text in texts if "\0" in text}
        if len(patterns) > _MAX_PATTERNS:
            patterns = {("", "")}
        return cls(
            _made_unique([text for text in texts if "\0" not in text]), tuple(patterns), reason
        )

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.ids)

    def holds(self, text: str) -> bool | None:
        """A known id is in doubt too when an unknown one may equal it, because pytest would then number both."""
        if self.patterns and any(
            wildcards.fits(stem, pattern) for stem in _stems(text) for pattern in self.patterns
        ):
            return None
        return text in self._known


def _made_unique(ids: list[str]) -> tuple[str, ...]:
    """pytest's numbering of duplicates."""
    totals, present, next_number = Counter(ids), Counter(ids), Counter[str]()
    unique = []
    for text in ids:
        new = text
        if totals[text] > 1:
            joint = "_" if text[-1:].isdigit() else ""
            while present[new := f"{text}{joint}{next_number[text]}"]:
                next_number[text] += 1
            next_number[text] += 1
            present[text] -= 1
            present[new] += 1
        unique.append(new)
    return tuple(unique)


def _stems(text: str) -> Iterable[str]:
    """The text, and what it would be without a duplicate's number."""
    digits = len(text) - len(text.rstrip("0123456789"))
    shorter = [text[: len(text) - cut] for cut in range(1, min(digits, 6) + 1)]
    return [text, *shorter, *(stem[:-1] for stem in shorter if stem.endswith("_"))]


def match(axes: Sequence[Axis], case: str) -> bool | None:
    """Whether some combination has this id; None if that depends on what is not known."""
    ends = [found.start() for found in re.finditer("-", case)] + [len(case)]
    if len(ends) > 200:
        return None
    reached = {0: True}  # where the next axis starts, and whether the way there is sure
    for axis in axes:
        following = dict.fromkeys(reached, False) if axis.may_be_absent else {}
        for start, is_sure in reached.items():
            for end in ends:
                if end >= start and (holds := axis.holds(case[start:end])) is not False:
                    following[end + 1] = following.get(end + 1, False) or (is_sure and bool(holds))
        reached = following
    return (reached[len(case) + 1] or None) if len(case) + 1 in reached else False


def some_cases(axes: Sequence[Axis], most: int = 20_000) -> tuple[list[str], bool]:
    """For a regular expression, which cannot be matched axis by axis. Also says whether these are all."""
    cases = (
        ["-".join(row) for row in islice(product(*(axis.ids for axis in axes)), most)]
        if axes
        else []
    )
    return cases, len(cases) < most and not any(axis.patterns for axis in axes)
