"""Small pieces of wording that messages share."""

from collections.abc import Iterable, Sequence


def count(number: int, noun: str, plural: str = "") -> str:
    """Such as "1 test" or "1,200 tests". Give `plural` only where an "s" will not do."""
    if number == 1:
        return f"{number} {noun}"
    plural = plural or f"{noun}s"
    return f"{number:,} {plural}"


def join_truncated(names: Sequence[str], most: int = 4) -> str:
    """Such as "a, b, c, d and 3 more"."""
    shown = ", ".join(names[:most])
    left_out = len(names) - most
    return f"{shown} and {left_out} more" if left_out > 0 else shown


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A clause to append to a message, or nothing when no choice is close."""
    import difflib

    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if not matches:
        return ""
    closest = by_lower_case[matches[0]]
    return f"; did you mean {closest}?"


def format_duration(seconds: float) -> str:
    """Such as "45 s", "20 min" or "1.5 h". Each unit serves until there are 90 of it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    minutes = seconds / 60
    if minutes < 90:
        return f"{minutes:.0f} min"
    hours = seconds / 3600
    return f"{hours:,.1f} h"
