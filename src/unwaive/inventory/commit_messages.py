"""The bugs that a title or commit message says that it fixes."""

import re

_BUG = r"(?:https?://[^\s\]),]+|#\d+|[A-Z][A-Z0-9]*-\d+)"
_TAGGED = re.compile(rf"\[({_BUG})\] *\[fix\](?!.*\b[Ww]aiv(?:e|ing)\b)")
_SAID = re.compile(
    rf"\b(?i:fix(?:e[sd])?|close[sd]?|resolve[sd]?)(?i: for| bug| issue)*[:(]? ?({_BUG}(?:(?:,| and) {_BUG})*)"
)


def bugs_fixed_by(message: str) -> list[str]:
    """As links, numbers or keys. A `[fix]` title that only waives tests fixes nothing."""
    claims = _TAGGED.findall(message) + _SAID.findall(message)
    return list(
        dict.fromkeys(bug.rstrip(".") for claim in claims for bug in re.findall(_BUG, claim))
    )
