"""Which of pytest's flags may change how a test ends."""

import re
from collections.abc import Sequence

# These change what pytest prints, or what the probe overrules.
_HARMLESS = re.compile(r"-[qvx]+|-r[a-zA-Z]+|--(quiet|verbose|no-header|self-contained-html)")
# These take a value, and say only what is written where. It is often a new place every night.
_ABOUT_OUTPUT = re.compile(
    r"--(tb|color|durations(-min)?|junit-?xml|junit-?prefix|basetemp|log-file|report-log"
    r"|html|alluredir|cov-report|json-report-file|csv|output-dir)"
)


def telling_flags(arguments: Sequence[str]) -> list[str]:
    """The others, with their values."""
    telling = []
    words = iter(arguments)
    for word in words:
        name, has_value, _value = word.partition("=")
        if _ABOUT_OUTPUT.fullmatch(name):
            if not has_value:
                next(words, None)
        elif not _HARMLESS.fullmatch(word):
            telling.append(word)
    return telling
