"""The bugs that a title or commit message says that it fixes."""

import re

_BUG = r"(?:https?://[^\s\]),]+|#\d+|[A-Z][A-Z0-9]*-\d+)"
_BUGS = rf"{_BUG}(?:(?:,| and) {_BUG})*"
_FIXES = r"(?i:fix(?:e[sd])?|close[sd]?|resolve[sd]?)(?i: for| bug| issue)*"
# As in "[ABC-1][fix] Title". Such a title that only waives tests fixes nothing.
_CLAIM_BY_TAG = re.compile(rf"\[({_BUG})\] *\[fix\](?!.*\b[Ww]aiv(?:e|ing)\b)")
# As in "Fixes #1 and #2".
_CLAIM_IN_WORDS = re.compile(rf"\b{_FIXES}[:(]? ?({_BUGS})")


def bugs_fixed_by(message: str) -> list[str]:
    """The links, numbers and keys of those bugs, each once."""
    claims = _CLAIM_BY_TAG.findall(message) + _CLAIM_IN_WORDS.findall(message)
    bugs = [bug.rstrip(".") for claim in claims for bug in re.findall(_BUG, claim)]
    return list(dict.fromkeys(bugs))
