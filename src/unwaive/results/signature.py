"""What failures with one cause have in common."""

import re

_VARYING = [
    (
        r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?([.,]\d+)?(Z|[+-]\d\d:?\d\d)?)?|\d\d?:\d\d:\d\d([.,]\d+)?",
        "TIME",
    ),
    (
        r"""(?:[A-Z]:)?(?:[/\\][\w.~-]+){0,8}[/\\](?:tmp|[Tt]emp|var/folders|dev/shm|pytest-of-)[^\s'",:)]*""",
        "PATH",
    ),
    (
        r"\b0x[0-9a-fA-F]+|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,}\b",
        "ADDRESS",
    ),
    (r"(?<![A-Za-z\d])-?\d+(\.\d+)*(e[+-]?\d+)?|(?:(?<=gw)|(?<=pid)|(?<=rank)|(?<=node))\d+", "N"),
    (r"N(,\s*N)+", "N"),
    (r"\s+", " "),
]
_PATTERNS = [(re.compile(pattern), word) for pattern, word in _VARYING]
_PHASE = re.compile(r'^(?:failed on (?:setup|teardown) with "|collection: |set-up: |teardown: )')
_BARE_ASSERTION = re.compile(r"(AssertionError: )?assert |AssertionError$")
_LOCATION = re.compile(r"^(\S+\.py:\d+): \w+$", re.MULTILINE)
_LAST_ERROR = re.compile(r"^E\s+([\w.]+(?:Error|Exception)\b.*)", re.MULTILINE)


def summary_of(detail: str) -> str:
    summary, _, rest = detail.partition("\n")
    if summary == "collection failure":
        summary = next(reversed(_LAST_ERROR.findall(rest)), summary)
    return _PHASE.sub("", summary).removesuffix('"' if summary.startswith("failed on") else "")[
        :500
    ]


def signature_of(detail: str, test: str = "") -> str:
    """The words of a bare `assert` say too little, so its place is added."""
    summary = summary_of(detail)
    if "::" in test:
        summary = summary.replace(test, "TEST").replace(
            test.partition("::")[2].rpartition("::")[2], "TEST"
        )
    for pattern, word in _PATTERNS:
        summary = pattern.sub(word, summary)
    places = _LOCATION.findall(detail) if _BARE_ASSERTION.match(summary) else []
    return f"assert at {places[-1]}" if places else summary.strip() or "no message"
