"""Answers from earlier runs, kept for as long as the files behind them are unchanged.

A run that finds every answer here must be quick, so what works answers out is imported late.
"""

import gc
import math
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from unwaive import ids
from unwaive.discovery.answer import Answer, Existence
from unwaive.util import cache
from unwaive.util.tree import Tree

_MAX_PROCESSES = 4
_MIN_FILES_FOR_A_PROCESS = 60
# Every cached answer is looked up here, which is several times quicker than `Existence(text)`.
_EXISTENCE_BY_TEXT = {existence.value: existence for existence in Existence}

# The names that are asked about, by the path that they start with.
Questions = dict[str, list[str]]


class _FileAnswers(NamedTuple):
    """The answers for one test file, and its stamp when they were worked out."""

    stamp: str | None
    answers: dict[str, Answer]


class _Batch(NamedTuple):
    """What one process worked out."""

    files: dict[str, _FileAnswers]
    shared_stamps: dict[str, str | None]  # of all else that was read


def discover(
    tree: Tree,
    root: Path,
    search_path: Sequence[Path],
    names: Iterable[str],
    cache_folder: Path | None,
) -> dict[str, Answer]:
    """Whether each name exists below `root`, as far as the source shows."""
    kept = _KeptAnswers(tree, root, search_path, cache_folder)
    answers: dict[str, Answer] = {}
    open_questions: Questions = {}
    for path, names_in_file in _group_by_path(names).items():
        answers |= kept.look_up(path, names_in_file)
        unanswered = [name for name in names_in_file if name not in answers]
        if unanswered:
            open_questions[path] = unanswered
    if not open_questions:
        return answers

    work = partial(_work_out, tree, root, search_path)
    for batch in _run_in_parallel(work, open_questions):
        kept.add(batch)
        for file in batch.files.values():
            answers |= file.answers
    kept.save()
    return answers


def _group_by_path(names: Iterable[str]) -> Questions:
    by_path = defaultdict(list)
    for name in dict.fromkeys(names):
        by_path[ids.path_of(name)].append(name)
    return by_path


class _KeptAnswers:
    """The cache file of one test root.

    A change to a test file outdates its own answers; a change to anything that several may share
    outdates all of them.
    """

    def __init__(
        self, tree: Tree, root: Path, search_path: Sequence[Path], folder: Path | None
    ) -> None:
        self._tree = tree
        self._root = root
        self._key = (str(root), list(map(str, search_path)), sys.version)
        digest = cache.digest(ascii(self._key).encode())
        self._file = folder / f"discovery-{digest}" if folder else None

        self._shared_stamps: dict[str, str | None] = {}
        # By path: a stamp and the answers, left as JSON gave them until they are asked for.
        self._files: dict[str, Any] = {}
        stored = cache.load(self._file, self._key)
        if stored and cache.still_hold(tree, stored["shared"]):
            self._shared_stamps = stored["shared"]
            self._files = stored["files"]

    def look_up(self, path: str, names: Iterable[str]) -> dict[str, Answer]:
        """The answers that it has for names in one file. If that has changed, it forgets them."""
        if path not in self._files:
            return {}
        stamp, stored = self._files[path]
        if stamp != cache.stamp(self._tree, str(self._root / path)):
            del self._files[path]
            return {}
        return {name: _restore(*stored[name]) for name in names if name in stored}

    def add(self, batch: _Batch) -> None:
        self._shared_stamps |= batch.shared_stamps
        for path, file in batch.files.items():
            _, earlier = self._files.get(path, (None, {}))
            self._files[path] = (file.stamp, earlier | file.answers)

    def save(self) -> None:
        cache.save(self._file, self._key, {"shared": self._shared_stamps, "files": self._files})


def _restore(
    existence: str, reason: str, suggestions: list[str], is_group: bool, is_file_missing: bool
) -> Answer:
    """An answer from its fields, as JSON holds them."""
    return Answer(
        _EXISTENCE_BY_TEXT[existence], reason, tuple(suggestions), is_group, is_file_missing
    )


def _run_in_parallel(work: Callable[[Questions], _Batch], questions: Questions) -> list[_Batch]:
    """Shares the questions among processes, if they are many and processes can be had."""
    worthwhile = len(questions) // _MIN_FILES_FOR_A_PROCESS
    processes = min(_count_cores(), _MAX_PROCESSES, worthwhile)
    if processes > 1:
        from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

        own_share, *other_shares = _divide(questions, processes)
        with (
            suppress(OSError, NotImplementedError, BrokenExecutor),
            ProcessPoolExecutor(len(other_shares)) as pool,
        ):
            other_batches = pool.map(work, other_shares)
            return [work(own_share), *other_batches]
    return [work(questions)]


def _count_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _divide(questions: Questions, shares: int) -> list[Questions]:
    """Cuts the questions into even shares. Neighbouring files stay together for their helpers."""
    in_order = sorted(questions.items())
    size = math.ceil(len(in_order) / shares)
    return [dict(in_order[start : start + size]) for start in range(0, len(in_order), size)]


def _work_out(tree: Tree, root: Path, search_path: Sequence[Path], questions: Questions) -> _Batch:
    """Answers from the source, and notes every file and folder that this read."""
    from unwaive.discovery.finder import Finder

    watched = cache.Watched(tree)
    finder = Finder(watched, root, search_path)
    files = {}
    # Syntax trees are many small objects. Left to itself, the garbage collector walks them again
    # and again.
    gc.disable()
    try:
        for path, names in questions.items():
            answers = finder.answers(path, names)
            gc.collect(0)
            file = str(root / path)
            stamp = watched.stamps.get(file) or cache.stamp(tree, file)
            files[path] = _FileAnswers(stamp, answers)
    finally:
        gc.enable()

    # A test file counts as shared only if another one consulted it.
    test_files = {str(root / path) for path in questions}
    unshared = test_files - set(map(str, finder.interpreter.consulted))
    shared_stamps = {name: stamp for name, stamp in watched.stamps.items() if name not in unshared}
    return _Batch(files, shared_stamps)
