"""The accuracy scores in a test's output, as TensorRT-LLM's gate and `unwaive.testing` print them."""

import re

MARK = "Evaluated accuracy: "
_NUMBER = r"(-?\d+\.\d+|nan)"
_SCORE = re.compile(
    rf"(?:Task: (.{{1,80}})\s+)?Reference accuracy: {_NUMBER}\s+"
    rf"Threshold(?: \(explicit\))?: {_NUMBER}[\s=]+{MARK}{_NUMBER}"
)
_TASK = re.compile(
    r"\b(?:lm-eval )?(gsm8k|mmlu|mmmu|gpqa\w*|cnn_dailymail|humaneval)\b", re.IGNORECASE
)


def scores_in(text: str) -> str:
    """The original's report does not name its task, so that is taken from the last line before it that does."""
    said, start = [], 0
    for found in _SCORE.finditer(text) if MARK in text else ():
        task = (
            found[1]
            or next(reversed(_TASK.findall(text, start, found.start())), "").upper()
            or "score"
        )
        reference, threshold, score = map(float, found.groups()[1:])
        said.append(f"{task} {score:.2f} against {threshold:.2f} (reference {reference:.2f})")
        start = found.end()
    return ", ".join(dict.fromkeys(said))
