"""Fills the gaps of a workflow's template."""

import re
import textwrap
from pathlib import Path

_TEMPLATES = Path(__file__).with_name("templates")
# The shell and GitHub both need `$`, so a gap is written `fill:{name}`.
_GAP = re.compile(r"^(?P<indent> *)fill:\{(?P<block>\w+)\}\n|fill:\{(?P<word>\w+)\}", re.MULTILINE)


def filled(template: str, /, **values: str) -> str:
    """A gap on a line of its own takes any number of lines, and indents them as it is itself."""

    def value_for(gap: re.Match[str]) -> str:
        if gap["word"]:
            return values[gap["word"]]
        block = values[gap["block"]].rstrip("\n")
        return textwrap.indent(f"{block}\n", gap["indent"]) if block else ""

    return _GAP.sub(value_for, (_TEMPLATES / template).read_text(encoding="utf-8"))
