"""Markdown in which users' text stays text: it breaks no table, makes no link and mentions nobody."""

import re
from collections.abc import Iterable, Sequence

MAX_ROWS = 40
_MAX_CHARACTERS = 500
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")


def _flat(value: object, most: int = _MAX_CHARACTERS) -> str:
    flat = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value)).split())
    return flat if len(flat) <= most else flat[:most] + "…"


def text(value: object, most: int = _MAX_CHARACTERS) -> str:
    escaped = (
        _SPECIAL.sub(r"\\\g<0>", _flat(value, most)).replace("&", "&amp;").replace("<", "&lt;")
    )
    return re.sub(r"[@#](?=\w)", r"\g<0>&#8203;", escaped)


def code(value: object) -> str:
    flat = _flat(value)
    fence = "`" * (max(map(len, re.findall("`+", flat)), default=0) + 1)
    return f"{fence} {flat} {fence}" if "`" in flat else f"`{flat}`"


def block(lines: Iterable[str], language: str = "text", indent: str = "") -> str:
    body = "\n".join(lines).splitlines()
    fence = "`" * max(3, max(map(len, re.findall("`+", "".join(body))), default=0) + 1)
    return "\n".join(indent + line for line in (fence + language, *body, fence))


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Cells come from `text` or `code`. In a table even a bar within code must be escaped."""
    cells = [[re.sub(r"\\*\|", r"\\|", cell) for cell in row] for row in rows[:MAX_ROWS]]
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells)]
    return "\n".join(lines) + _more(len(rows))


def bullets(items: Sequence[str]) -> str:
    return "\n".join(f"- {item}" for item in items[:MAX_ROWS]) + _more(len(items))


def _more(total: int) -> str:
    return (
        f"\n\nAnd {total - MAX_ROWS:,} more; `--format json` has them all."
        if total > MAX_ROWS
        else ""
    )
