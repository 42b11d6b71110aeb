"""Accuracy references that were lowered. They lie in `references/TASK.yaml` beside the test, as rows by model."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from unwaive.ci_conventions import REFERENCES_FOLDER
from unwaive.loosening.usage import Used
from unwaive.loosening.weakening import Weakening
from unwaive.project.project import Project

# The direction that loosens each. Any other number is a score, of which less is looser.
_DIRECTIONS = {"sigma": 1, "wer": 1, "beta": 0}
_Rows = dict[tuple[str, frozenset[tuple[str, str]]], dict[str, tuple[float, int]]]


def find_lowered_references(
    then: Project, now: Project, file: Path, code: list[Used]
) -> Iterator[Weakening]:
    folder = file.parent / REFERENCES_FOLDER
    for name in now.tree.names(folder) or ():
        old_text, new_text = then.tree.read_text(folder / name), now.tree.read_text(folder / name)
        if not (
            name.endswith((".yaml", ".yml")) and old_text and new_text and old_text != new_text
        ):
            continue
        source = " ".join(ast.unparse(used.node) for used in code)
        if Path(name).stem.replace("_", "").lower() in source.replace("_", "").lower():
            old = _rows(old_text)
            for (model, spec), numbers in _rows(new_text).items():
                if f"'{model}'" in source:
                    sign = -1 if ("higher_is_better", "false") in spec else 1
                    yield from _compare(
                        folder / name, model, old.get((model, spec), {}), numbers, sign
                    )


def _compare(
    path: Path,
    model: str,
    old: dict[str, tuple[float, int]],
    new: dict[str, tuple[float, int]],
    sign: int,
) -> Iterator[Weakening]:
    for key, (value, line) in new.items():
        direction = _DIRECTIONS.get(key, -1 if key in ("alpha", "num_samples") else -sign)
        if old and (key not in old or (value - old[key][0]) * direction > 0):
            was = f"{key}: {old[key][0]:g}" if key in old else ""
            yield Weakening(
                path, line, f"the reference for {model} was loosened", was, f"{key}: {value:g}"
            )


def _rows(text: str) -> _Rows:
    from unwaive.util import yamltext

    rows: _Rows = {}
    with suppress(yamltext.BadYaml):
        root = yamltext.compose(text)
        for model, node in yamltext.mapping(root, "references").items() if root else ():
            for row in yamltext.sequence(node, model):
                numbers, spec = {}, set()
                for key, value in yamltext.mapping(row, "a row").items():
                    try:
                        numbers[key] = float(yamltext.scalar(value, key)), value.start_mark.line + 1
                    except ValueError:
                        spec.add((key, value.value.lower()))
                rows.setdefault((model, frozenset(spec)), numbers)
    return rows
