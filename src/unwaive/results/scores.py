"""Accuracy scores in a test's output, as TensorRT-LLM's gate and `unwaive.testing` print them."""

import re

from unwaive.ci_conventions import SCORE_LABEL, SCORE_TASKS

_NUMBER = r"-?\d+\.\d+|nan"
_SCORE = re.compile(
    r"(?:Task: (?P<task>.{1,80})\s+)?"
    rf"Reference accuracy: (?P<reference>{_NUMBER})\s+"
    rf"Threshold(?: \(explicit\))?: (?P<threshold>{_NUMBER})[\s=]+"
    rf"{SCORE_LABEL}(?P<score>{_NUMBER})"
)
_TASK = re.compile(rf"\b(?:lm-eval )?({SCORE_TASKS})\b", re.IGNORECASE)


def scores_in(text: str) -> str:
    """Every score in the output with its threshold and reference, on one line; "" for none."""
    if SCORE_LABEL not in text:  # Nearly always so, and much quicker to tell.
        return ""
    descriptions = []
    previous_end = 0
    for match in _SCORE.finditer(text):
        # TensorRT-LLM's report does not name its task, but the output before it does.
        task = match["task"] or _last_task_named(text, previous_end, match.start())
        descriptions.append(_describe(task or "score", match))
        previous_end = match.end()
    return ", ".join(dict.fromkeys(descriptions))


def _last_task_named(text: str, start: int, end: int) -> str | None:
    tasks: list[str] = _TASK.findall(text, start, end)
    return tasks[-1].upper() if tasks else None


def _describe(task: str, match: re.Match[str]) -> str:
    score = float(match["score"])
    threshold = float(match["threshold"])
    reference = float(match["reference"])
    return f"{task} {score:.2f} against {threshold:.2f} (reference {reference:.2f})"
