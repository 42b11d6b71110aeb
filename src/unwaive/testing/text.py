"""How alike generated texts are."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

Measure = Literal["words", "difflib"] | Callable[[str, str], float]
# Scripts without spaces, and runs too long to be a word, are compared by character.
_WORD = re.compile(
    r"(?<![^\W\u0e00-\U0010ffff])[^\W\u0e00-\U0010ffff]{1,30}(?![^\W\u0e00-\U0010ffff])|\S"
)
_MAX_SHOWN = 5


def similarity(actual: str, expected: str, measure: Measure = "words") -> float:
    """From 0 to 1.

    "words" is the share of both texts' words that they have in common, in order. "difflib" is TensorRT-LLM's measure,
    which gives unrelated sentences about 0.65 and can give nearly equal long ones 0.
    """
    if callable(measure):
        return measure(actual, expected)
    if measure == "difflib":
        return difflib.SequenceMatcher(None, actual, expected).ratio()
    if measure != "words":
        raise ValueError(f'measure must be "words", "difflib" or a function, not {measure!r}')
    ours, theirs = _WORD.findall(actual), _WORD.findall(expected)
    return 2 * _in_common(ours, theirs) / (len(ours) + len(theirs)) if ours or theirs else 1.0


def _in_common(ours: Sequence[str], theirs: Sequence[str]) -> int:
    """The length of the longest common subsequence, with one row of the usual table kept as the bits of a number."""
    places: dict[str, int] = {}
    for index, word in enumerate(ours):
        places[word] = places.get(word, 0) | 1 << index
    row = full = (1 << len(ours)) - 1
    for word in theirs:
        matched = row & places.get(word, 0)
        row = ((row + matched) | (row - matched)) & full
    return len(ours) - row.bit_count()


def assert_similar(
    actual: str | Iterable[str],
    expected: str | Iterable[str],
    *,
    threshold: float = 0.8,
    measure: Measure = "words",
    require: Literal["all", "mean", "best"] = "all",
) -> None:
    """Each output is compared with the expected text at its own position. An empty output always fails."""
    __tracebackhide__ = True
    if require not in ("all", "mean", "best") or not 0 <= threshold <= 1:
        raise ValueError('require must be "all", "mean" or "best", and threshold from 0 to 1')
    outputs, wanted = (
        [texts] if isinstance(texts, str) else list(texts) for texts in (actual, expected)
    )
    if len(outputs) != len(wanted) or not outputs:
        raise AssertionError(f"got {len(outputs)} outputs for {len(wanted)} expected texts")
    for index, output in enumerate(outputs):
        if not (output and output.strip()):
            raise AssertionError(f"output {index} is empty; expected {wanted[index]!r}")
    scores = [similarity(*pair, measure) for pair in zip(outputs, wanted, strict=True)]
    low = [index for index, score in enumerate(scores) if not score >= threshold]
    mean = sum(scores) / len(scores)
    if {"all": not low, "mean": mean >= threshold, "best": len(low) < len(scores)}[require]:
        return
    lines = [
        f"{len(low)} of {len(scores)} outputs score below {threshold:g} (mean {mean:.3f}); [-expected-] {{+actual+}}"
    ]
    lines += [
        f"  {i}: {scores[i]:.3f}  {_differences(outputs[i], wanted[i])}" for i in low[:_MAX_SHOWN]
    ]
    raise AssertionError("\n".join(lines))


def _differences(actual: str, expected: str) -> str:
    old, new = expected.split()[:2000], actual.split()[:2000]
    parts = []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "equal":
            parts += old[a:b] if b - a < 10 else [*old[a : a + 4], "...", *old[b - 4 : b]]
        else:
            parts += [f"[-{' '.join(old[a:b])}-]"] * (b > a) + [f"{{+{' '.join(new[c:d])}+}}"] * (
                d > c
            )
    return " ".join(parts)
