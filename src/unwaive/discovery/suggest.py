"""What a missing name may have been meant to be."""

from collections.abc import Iterable, Sequence
from itertools import islice, product

from unwaive.discovery.axes import Axis, escaped

_MOST = 3
_MAX_TRIED = 500


def closest(word: str, choices: Iterable[str], cutoff: int = 70) -> list[str]:
    from rapidfuzz import fuzz, process

    found = process.extract(
        word, list(choices), scorer=fuzz.ratio, limit=_MOST, score_cutoff=cutoff
    )
    return [choice for choice, score, _ in found if score >= found[0][1] - 5]


def cases(axes: Sequence[Axis], case: str) -> list[str]:
    """Each axis keeps the value that the id already has, if any; so an added axis gives the id's successors."""
    spelled = f"-{escaped(case)}-"
    choices = []
    for axis in axes:
        kept = sorted(
            (text for text in axis.ids if f"-{text}-" in f"-{case}-" or f"-{text}-" in spelled),
            key=len,
        )
        choices.append(
            kept[::-1] or (axis.ids if len(axis.ids) <= _MOST else _nearest(case, axis.ids))
        )
    candidates = ["-".join(row) for row in islice(product(*choices), _MAX_TRIED)] if axes else []
    if spelled[1:-1] in candidates:
        return [spelled[1:-1]]
    successors = [candidate for candidate in candidates if _extends(candidate, case)]
    return successors[:_MOST] or closest(case, candidates, cutoff=40)


def _nearest(case: str, texts: Sequence[str]) -> list[str]:
    from rapidfuzz import fuzz, process

    successors = [text for text in texts if _extends(text, case)]
    scorer = fuzz.ratio if len(texts[0]) * 2 > len(case) else fuzz.partial_ratio
    return successors[:_MOST] or [
        text for text, *_ in process.extract(case, texts, scorer=scorer, limit=_MOST)
    ]


def _extends(candidate: str, case: str) -> bool:
    pieces = iter(candidate.split("-"))
    return all(piece in pieces for piece in case.split("-"))
