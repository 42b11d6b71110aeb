"""Finds the command that starts pytest in a step's script, and takes it apart."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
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
_OPENS_A_BLOCK = {"if", "for", "while", "until", "case", "{", "("}
_CLOSES_A_BLOCK = {"fi", "done", "esac", "}", ")"}
_INSIDE_A_BLOCK = {"then", "do", "else"}
# With these, Python ignores PYTHONPATH, by which a sweep's probe gets into pytest.
_ISOLATING = re.compile(r"-[a-zA-Z]*[IE][a-zA-Z]*")
# Our jobs write reports of their own.
_REPORTING = re.compile(r"--(no-cov|cov(-[\w-]+)?|junit-?xml|unwaive-coverage)")
# A sweep chooses its own tests.
_CHOOSING = re.compile(
    r"--(splits|group|splitting-algorithm|shard-id|num-shards|test-group(-count)?|pyargs"
    r"|unwaive-[\w-]+)"
)
_FILTERING = {"-k", "-m", "--deselect", "--ignore", "--ignore-glob"}
_TAKE_PATHS = {"-c", "--config-file", "--rootdir", "--confcutdir", "--ignore"}
_TAKE_OTHER_VALUES = {"-k", "-m", "-p", "-o", "-W", "--deselect", "--basetemp", "--ignore-glob"}
_TAKE_NOTHING = re.compile(r"-[qvxsl]+|-r\w+|--(no-cov|cov-(branch|append)|pyargs|verbose|quiet)")


@dataclass(frozen=True)
class _Argument:
    """An option with its value, or a test's path alone."""

    option: str
    value: str = ""
    separator: str = field(default=" ", compare=False)

    def __str__(self) -> str:
        return self.separator.join(filter(None, [self.option, self.value]))


@dataclass(frozen=True)
class PytestLine:
    """A script's call of pytest."""

    before: list[str]  # the commands that lead up to it
    variables: list[str]  # such as `MPLBACKEND=agg`, which it starts with
    start: list[str]  # such as `uv run pytest`
    words: list[str]  # its arguments
    is_plain: bool = True  # whether it means the same when it is started in our way

    @property
    def command(self) -> str:
        """What starts pytest, without coverage.py around it."""
        command = " ".join(self.start)
        return re.sub(r"(\S+ -\w*m )?coverage run\b.* -m (?=\S+$)", "python -m ", command)

    def for_a_full_run(self, folder: Path) -> list[str]:
        """The arguments, for a run in the same folder."""
        return list(map(str, self._arguments(folder)))

    def for_a_sweep(
        self, folder: Path, test_root: Path, others: Sequence["PytestLine"]
    ) -> Iterator[str]:
        """The options that say how tests run, for a pytest that starts in `test_root`.

        A filter is left out if any of CI's other calls lacks it, as that may run what it hides.
        """
        for argument in self._arguments(folder):
            is_shared = all(argument in other._arguments(folder) for other in others)
            if argument.option in _FILTERING and not is_shared:
                continue
            path = self.folder_from(folder) / argument.value
            if argument.option in _TAKE_PATHS and path.exists():
                relative = Path(os.path.relpath(path, test_root)).as_posix()
                yield f"{argument.option}{argument.separator}{relative}"
            elif argument.option and not _CHOOSING.fullmatch(argument.option):
                yield str(argument)

    def targets(self, folder: Path) -> list[Path]:
        """Where it looks for tests."""
        start = self.folder_from(folder)
        named = [each.value for each in self._arguments(folder) if not each.option]
        return [start / _path_in(word) for word in named] or [start]

    def unknown_values(self, folder: Path) -> list[str]:
        """Those that a sweep passes on without knowing what they mean."""
        known = {"", *_TAKE_PATHS, *_TAKE_OTHER_VALUES}
        options = (each for each in self._arguments(folder) if each.option not in known)
        return [each.value for each in options if not _CHOOSING.fullmatch(each.option)]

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
        return not os.path.lexists(self.folder_from(folder) / _path_in(word))

    def folder_from(self, folder: Path) -> Path:
        """Where pytest starts, if the script starts in `folder`."""
        for command in self.before:
            if moved := re.fullmatch(r"""\s*(?:cd|pushd) ["']?([\w./-]+)["']?""", command):
                folder /= moved[1]
        return folder


def _path_in(word: str) -> str:
    return word.strip("'\"").partition("::")[0]


def find_pytest(script: str) -> PytestLine | None:
    """The first call. None if there is none, or if it cannot be taken out of the script."""
    first = next(pytest_lines(script), None)
    return first if first and first.is_plain else None


def pytest_lines(script: str) -> Iterator[PytestLine]:
    before: list[str] = []
    open_blocks = 0
    end_of_text = ""
    for line in re.sub(r"\s*\\\n\s*", " ", script).splitlines():
        commands = [] if end_of_text else list(_commands_in(line))
        if line.strip() == end_of_text:
            end_of_text = ""
        elif not end_of_text and (opening := _HERE_DOCUMENT.search(line)):
            end_of_text = opening[1]
        for position, words in enumerate(commands):
            open_blocks += _blocks_opened_by(words)
            end = _end_of_start(words)
            if end is None:
                continue
            variables = list(takewhile(_ASSIGNMENT.match, words))
            arguments = takewhile(lambda word: not _OPERATOR.fullmatch(word), words[end:])
            earlier = [*before, *map(" ".join, commands[:position])]
            start = words[len(variables) : end]
            is_nested = open_blocks > 0 or line[0].isspace()
            is_plain = not (is_nested or any(map(_ISOLATING.fullmatch, start)))
            yield PytestLine(earlier, variables, start, list(arguments), is_plain)
        before.append(line)


def _blocks_opened_by(words: Sequence[str]) -> int:
    """1 if the command opens a block, and -1 if it closes one."""
    first = next(dropwhile(_INSIDE_A_BLOCK.__contains__, words), "")
    opens = first in _OPENS_A_BLOCK or "{" in words
    return int(opens) - int(first in _CLOSES_A_BLOCK)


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
