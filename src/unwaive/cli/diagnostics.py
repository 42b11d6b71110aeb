"""Diagnostics as text, JSON, GitHub annotations and SARIF."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from unwaive import __version__
from unwaive.cli import output
from unwaive.cli.output import paint
from unwaive.commands.check import CheckResult
from unwaive.util.diagnostics import Diagnostic, Severity
from unwaive.util.files import display_path
from unwaive.util.git import Repository
from unwaive.util.words import count

_MAX_NOTES_OF_A_KIND = 3


def _is_only_counted(found: Diagnostic) -> bool:
    return found.code == "unverified-test" and found.severity is Severity.NOTE


def say_text(result: CheckResult) -> None:
    notes: Counter[str] = Counter()
    blocks = []
    for found in result.diagnostics:
        notes[found.code] += found.severity is Severity.NOTE
        if not _is_only_counted(found) and (
            found.severity is not Severity.NOTE or notes[found.code] <= _MAX_NOTES_OF_A_KIND
        ):
            blocks.append(_block(found))
    unverified = sum(map(_is_only_counted, result.diagnostics))
    del notes["unverified-test"]
    for code, number in notes.items():
        if number > _MAX_NOTES_OF_A_KIND:
            blocks.append(
                f"and {count(number - _MAX_NOTES_OF_A_KIND, f'more {code} note')}; --format json has them all\n"
            )
    tally = Counter(found.severity for found in result.diagnostics if not _is_only_counted(found))
    summary = [count(tally[severity], severity) for severity in Severity if tally[severity]] or [
        "no problems"
    ]
    summary += (
        [f"{unverified:,} unverified (the source cannot tell; --strict lists them)"]
        if unverified
        else []
    )
    summary += [f"{result.fixed:,} fixed"] if result.fixed else []
    summary += (
        [f"{fixable:,} fixable with --fix"]
        if (fixable := sum(d.fixable for d in result.diagnostics))
        else []
    )
    summary += [f"{count(result.older, 'older finding')} not shown"] if result.older else []
    entries = (
        f" and {count(result.entries, 'list entry', 'list entries')}" if result.entries else ""
    )
    output.say(
        "\n".join(
            [*blocks, f"{count(result.waivers, 'waiver')}{entries} checked: {', '.join(summary)}"]
        )
    )


def _block(found: Diagnostic) -> str:
    colour = output.COLOURS[found.severity]
    place = paint(f"{display_path(found.path)}:{found.line}:{found.column}:", bold=True)
    lines = [
        f"{place} {paint(f'{found.severity}[{found.code}]:', colour, bold=True)} {paint(found.message)}"
    ]
    if found.source:
        lines.append("    " + paint(found.source.replace("\t", " ")))
        lines.append(" " * (found.column + 3) + paint("^" * found.length, colour))
    return "\n".join(lines) + "\n"


def as_json(found: Diagnostic) -> dict[str, Any]:
    return {
        "code": found.code,
        "severity": found.severity,
        "path": display_path(found.path),
        "line": found.line,
        "column": found.column,
        "message": found.message,
        "test": found.test,
        "scope": found.scope,
        "suggestions": found.suggestions,
        "fixable": found.fixable,
    }


def _top(root: Path) -> Path:
    """Forges want paths from the top of the repository."""
    repository = Repository.around(root)
    return repository.root if repository else Path.cwd()


def _from(top: Path, path: Path) -> str:
    return Path(os.path.relpath(path, top)).as_posix()


def say_github(diagnostics: Sequence[Diagnostic], root: Path) -> None:
    def escaped(text: str, special: str = "%\r\n") -> str:
        return text.translate({ord(character): f"%{ord(character):02X}" for character in special})

    top = _top(root)
    for found in diagnostics:
        if not _is_only_counted(found):
            level = "notice" if found.severity is Severity.NOTE else found.severity
            file = escaped(_from(top, found.path), "%\r\n:,")
            place = f"file={file},line={found.line},col={found.column},endColumn={found.column + found.length}"
            output.say(f"::{level} {place},title={found.code}::{escaped(found.message)}")


def as_sarif(diagnostics: Sequence[Diagnostic], root: Path) -> dict[str, Any]:
    top = _top(root)

    def result(found: Diagnostic) -> dict[str, Any]:
        region = {
            "startLine": found.line,
            "startColumn": found.column,
            "endColumn": found.column + found.length,
        }
        location = {"artifactLocation": {"uri": quote(_from(top, found.path))}, "region": region}
        message = {"text": found.message}
        return {
            "ruleId": found.code,
            "level": found.severity,
            "message": message,
            "locations": [{"physicalLocation": location}],
        }

    rules = [{"id": code} for code in sorted({found.code for found in diagnostics})]
    tool = {"driver": {"name": "unwaive", "version": __version__, "rules": rules}}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [
            {
                "tool": tool,
                "columnKind": "unicodeCodePoints",
                "results": list(map(result, diagnostics)),
            }
        ],
    }
