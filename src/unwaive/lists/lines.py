"""A text file as lines."""

import re

BLANKS = " \t\r\n\f\v\u00a0\u200b\u3000\ufeff"
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, it breaks only where editors and git do."""
    return _LINE.findall(text)


def trimmed(text: str) -> str:
    """The text without the blanks around it, invisible ones included."""
    return text.strip(BLANKS)


def is_comment(line: str) -> bool:
    return trimmed(line).startswith("#")


def may_hold_entry(line: str) -> bool:
    """Whether the line is neither blank nor a comment."""
    return line[:1].isalpha() or trimmed(line)[:1] not in ("", "#")


def has_end(line: str) -> bool:
    return line.endswith(("\n", "\r"))
