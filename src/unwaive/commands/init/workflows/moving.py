"""What becomes of relative paths when a sweep starts pytest in another folder than CI does."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from unwaive.commands.init.workflows.pytest_line import PytestLine
from unwaive.matrix.actions_syntax import EXPRESSION, Fields
from unwaive.project.project import Project

_PLAIN_SEARCH_PATH = re.compile(r"""PYTHONPATH=["']?[\w./:-]+["']?""")
_RELATIVE_PROGRAM = re.compile(r"[\w.-]+(/[\w.-]+)+")
_LOOKS_RELATIVE = re.compile(r"\.\.?|\.[\w.]*/.*")
_OWN_FOLDER = re.compile(r"\$\{?PWD\b|\$\(pwd\)")
_EXPORTS = re.compile(r"\bexport |GITHUB_ENV")
_ASSIGNMENT = re.compile(r"\w+=\S+")


@dataclass(frozen=True)
class Move:
    """A call of pytest, on its way from a step's folder to the project's."""

    project: Project
    line: PytestLine
    folder: Path  # where the step starts
    env: Fields

    @property
    def command(self) -> str:
        """What starts pytest. A sweep looks for its program from the project's folder."""
        program, space, rest = self.line.command.partition(" ")
        if _RELATIVE_PROGRAM.fullmatch(program) and self._origin.is_dir():
            program = self._seen_from(self.project.root, program)
        return program + space + rest

    @property
    def variables(self) -> list[str]:
        """Those to start a sweep with: the call's own, and a PYTHONPATH that has to change."""
        changed = [self._moved(each) for each in self._inherited if self._moved(each) != each]
        return [*changed, *map(self._moved, self.line.variables)]

    def stranded(self, set_up: str) -> str:
        """A word whose path would lead nowhere, after that script; "" if there is none."""
        own = [*self.line.variables, *self.line.unknown_values(self.folder)]
        if self._origin != self.project.root and (found := list(filter(_OWN_FOLDER.search, own))):
            return found[0]
        if self._origin == self.project.test_root:
            return ""
        exports = filter(_EXPORTS.search, [*set_up.splitlines(), *self.line.before])
        program, *launching = self.line.command.split()
        words = [word for word in (*self._inherited, *own) if not self._is_movable(word)]
        words += [*_ASSIGNMENT.findall(" ".join(exports)), *launching]
        if not self._origin.is_dir():
            words.append(program)
        return next(filter(self._has_relative_path, words), "")

    @property
    def _origin(self) -> Path:
        return Path(os.path.normpath(self.line.folder_from(self.folder)))

    @property
    def _inherited(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.env.items()]

    def _is_movable(self, assignment: str) -> bool:
        return bool(_PLAIN_SEARCH_PATH.fullmatch(assignment)) and self._origin.is_dir()

    def _moved(self, assignment: str) -> str:
        if self._origin == self.project.test_root or not self._is_movable(assignment):
            return assignment
        folders = assignment.partition("=")[2].strip("'\"").split(":")
        moved = (self._seen_from(self.project.test_root, folder) for folder in folders)
        return f"PYTHONPATH={':'.join(moved)}"

    def _seen_from(self, start: Path, path: str) -> str:
        if path.startswith("/"):
            return path
        return Path(os.path.relpath(self._origin / path, start)).as_posix()

    def _has_relative_path(self, word: str) -> bool:
        value = EXPRESSION.sub("$", word).split("=", 1)[-1]
        parts = [part for part in re.split(r"""[\s"':;]""", value) if part and part[0] != "/"]
        return any(
            _LOOKS_RELATIVE.fullmatch(part) or os.path.lexists(self._origin / part)
            for part in parts
        )
