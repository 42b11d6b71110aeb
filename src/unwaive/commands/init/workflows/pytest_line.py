"""Finds the command that starts pytest in a step's script, and takes it apart."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from pathlib import Path

# A word keeps its quotes and expressions, so that it can be written again as it is.
_WORD = re.compile(
    r"""(?:\$\{\{.*?\}\}|\$\(.*?\)|"(?:\\.|[^"\\])*"|'[^']*'|\\.|[^\s;&|<>])+|[;&|<>]+"""
)
_OPERATOR = re.compile(r"[;&|<>]+")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_PYTEST = re.compile(r"([\w./-]*/)?py\.?test")
# Any other way, such as through a container or a shell's variable, may not pass on what we add.
_START = re.compile(
    r"(xvfb-run( -\S+)* )?"
    r"((uv|poetry|pdm|hatch|pixi|pipenv|rye|conda|(micro)?mamba) run"
    r"( (\$\{\{.*?\}\}|[^$|<>\\])+)? )?"
    r"(([\w./-]*/)?(python|pypy|py|coverage)(\$\{\{.*?\}\}|[^$|<>\\])* -\w*m )?" + _PYTEST.pattern
)
_ONLY_MENTION = {"install", "tox", "nox", "--version", "--help", "--collect-only", "--co"}
_BEFORE_A_PACKAGE = {"--with", "-w", "--group", "--extra", "-e", "--environment"}
_HERE_DOCUMENT = re.compile(r"""<<-?\s*["']?(\w+)""")
_OPENS_A_BLOCK = {"if", "for", "while", "until", "case", "then", "do", "else", "{", "("}
# Our jobs write reports of their own.
_REPORTING = re.compile(r"--(no-cov|cov(-[\w-]+)?|junit-?xml|unwaive-coverage)")
# A sweep chooses its own tests.
_CHOOSING = re.compile(
    r"--(splits|group|splitting-algorithm|shard-id|num-shards|test-group(-count)?|pyargs"
    r"|unwaive-[\w-]+)"
)
_TAKE_PATHS = {"-c", "--config-file", "--rootdir", "--confcutdir", "--ignore"}
_TAKE_OTHER_VALUES = {"-k", "-m", "-p", "-o", "-W", "--deselect", "--basetemp", "--ignore-glob"}
_TAKE_NOTHING = re.compile(r"-[qvxsl]+|-r\w+|--(no-cov|cov-(branch|append)|pyargs|verbose|quiet)")


@dataclass(frozen=True)
class _Argument:
    """An option with its value, or a test's path alone."""

    option: str
    value: str = ""
    separator: str = " "

    def __str__(self) -> str:
        return self.separator.join(filter(None, [self.option, self.value]))


@dataclass(frozen=True)
class PytestLine:
    """A script's first call of pytest."""

    before: list[str]  # the commands that lead up to it
    variables: list[str]  # such as `MPLBACKEND=agg`, which it starts with
    start: list[str]  # such as `uv run pytest`
    words: list[str]  # its arguments

    @property
    def command(self) -> str:
        """What starts pytest, without coverage.py around it."""
        command = " ".join(self.start)
        return re.sub(r"(\S+ -\w*m )?coverage run\b.* -m (?=\S+$)", "python -m ", command)

    def for_a_full_run(self, folder: Path) -> list[str]:
        """The arguments, for a run in the same folder."""
        return list(map(str, self._arguments(folder)))

    def for_a_sweep(self, folder: Path, test_root: Path) -> Iterator[str]:
        """The options that say how tests run, for a pytest that starts in `test_root`."""
        for argument in self._arguments(folder):
            path = self._folder_from(folder) / argument.value
            if argument.option in _TAKE_PATHS and path.exists():
                relative = Path(os.path.relpath(path, test_root)).as_posix()
                yield f"{argument.option}{argument.separator}{relative}"
            elif argument.option and not _CHOOSING.fullmatch(argument.option):
                yield str(argument)

    def _arguments(self, folder: Path) -> Iterator[_Argument]:
        words = list(self.words)
        while words:
            word = words.pop(0)
            if word.startswith("-") and "=" in word:
                option, separator, value = word.partition("=")
                argument = _Argument(option, value, separator)
            elif word.startswith("-") and words and self._is_value(word, words[0], folder):
                argument = _Argument(word, words.pop(0))
            elif word.startswith(("-", "$")):
                argument = _Argument(word)
            else:
                argument = _Argument("", word)
            if not _REPORTING.fullmatch(argument.option):
                yield argument

    def _is_value(self, option: str, word: str, folder: Path) -> bool:
        """Only the project's own pytest knows whether `--fast` takes the word after it."""
        if word.startswith("-") or _TAKE_NOTHING.fullmatch(option):
            return False
        if option in _TAKE_PATHS | _TAKE_OTHER_VALUES or _REPORTING.fullmatch(option):
            return True
        path = word.strip("'\"").partition("::")[0]
        return not os.path.lexists(self._folder_from(folder) / path)

    def _folder_from(self, folder: Path) -> Path:
        """Where pytest starts, if the script starts in `folder`."""
        for command in self.before:
            if moved := re.fullmatch(r"""\s*cd ["']?([\w./-]+)["']?""", command):
                folder /= moved[1]
        return folder


def find_pytest(script: str) -> PytestLine | None:
    """None if it has no such command, or if that cannot be taken out of a loop or a condition."""
    before: list[str] = []
    end_of_text = ""
    for line in re.sub(r"\s*\\\n\s*", " ", script).splitlines():
        commands = [] if end_of_text else list(_commands_in(line))
        if line.strip() == end_of_text:
            end_of_text = ""
        elif not end_of_text and (opening := _HERE_DOCUMENT.search(line)):
            end_of_text = opening[1]
        for position, words in enumerate(commands):
            end = _end_of_start(words)
            if end is None:
                continue
            first_words = {each[0] for each in commands[: position + 1]}
            if line[0].isspace() or first_words & _OPENS_A_BLOCK:
                return None
            variables = list(takewhile(_ASSIGNMENT.match, words))
            arguments = takewhile(lambda word: not _OPERATOR.fullmatch(word), words[end:])
            before += map(" ".join, commands[:position])
            return PytestLine(before, variables, words[len(variables) : end], list(arguments))
        before.append(line)
    return None


def _commands_in(line: str) -> Iterator[list[str]]:
    command: list[str] = []
    line = re.sub(r"\s\d>", " >", line)  # The 2 of `2>&1` is no argument.
    for word in takewhile(lambda word: not word.startswith("#"), _WORD.findall(line)):
        if word not in ("&&", ";"):
            command.append(word)
        elif command:
            yield command
            command = []
    if command:
        yield command


def _end_of_start(words: Sequence[str]) -> int | None:
    """How many of the words it takes to start pytest, if they do."""
    if _ONLY_MENTION.intersection(words):
        return None
    for position, word in enumerate(words):
        is_package = position > 0 and words[position - 1] in _BEFORE_A_PACKAGE
        if _PYTEST.fullmatch(word) and not is_package:
            start = " ".join(dropwhile(_ASSIGNMENT.match, words[: position + 1]))
            return position + 1 if _START.fullmatch(start) else None
    return None
