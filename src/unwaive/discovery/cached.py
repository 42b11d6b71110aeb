"""Answers from earlier runs, kept for as long as the files behind them are unchanged."""

import gc
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from unwaive import ids
from unwaive.discovery.answer import Answer
from unwaive.util import cache
from unwaive.util.tree import Tree

_MAX_PROCESSES = 4
_MIN_FILES_FOR_A_PROCESS = 60
Questions = dict[str, list[str]]
# By file: its stamp and its answers. Then the stamps of all else that was read.
Worked = tuple[dict[str, tuple[str | None, dict[str, Answer]]], dict[str, str | None]]


def _restored(
    existence: str, reason: str, suggestions: list[str], is_group: bool, is_file_missing: bool
) -> Answer:
    return Answer(existence, reason, tuple(suggestions), is_group, is_file_missing)


def discover(
    tree: Tree,
    root: Path,
    search_path: Sequence[Path],
    names: Iterable[str],
    cache_folder: Path | None,
) -> dict[str, Answer]:
    """A change to a test file outdates its own answers; a change to anything that several may share, all of them."""
    key = (str(root), list(map(str, search_path)), sys.version)
    file = cache_folder and cache_folder / f"discovery-{cache.digest(ascii(key).encode())}"
    kept = cache.load(file, key)
    if not kept or not cache.still_hold(tree, kept["shared"]):
        kept = {"shared": {}, "files": {}}

    by_path = defaultdict(list)
    for name in dict.fromkeys(names):
        by_path[ids.path_of(name)].append(name)
    answers: dict[str, Answer] = {}
    open_questions = {}
    for path, group in by_path.items():
        stamp, known = kept["files"].get(path, (None, {}))
        if known and stamp != cache.stamp(tree, str(root / path)):
            known = kept["files"].pop(path) and {}
        answers |= {name: _restored(*known[name]) for name in group if name in known}
        if asked := [name for name in group if name not in known]:
            open_questions[path] = asked
    if not open_questions:
        return answers

    for found, shared in _in_parallel(partial(_work_out, tree, root, search_path), open_questions):
        kept["shared"] |= shared
        for path, (stamp, known) in found.items():
            answers |= known
            kept["files"][path] = (stamp, kept["files"].get(path, (None, {}))[1] | known)
    cache.save(file, key, kept)
    return answers


def _in_parallel(work: Callable[[Questions], Worked], questions: Questions) -> list[Worked]:
    """Neighbouring files go to one process, as they share their helpers."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    shares = min(cores, _MAX_PROCESSES, len(questions) // _MIN_FILES_FOR_A_PROCESS)
    if shares > 1:
        from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

        pairs, size = sorted(questions.items()), -(-len(questions) // shares)
        first, *rest = (dict(pairs[start : start + size]) for start in range(0, len(pairs), size))
        with (
            suppress(OSError, NotImplementedError, BrokenExecutor),
            ProcessPoolExecutor(len(rest)) as pool,
        ):
            others = pool.map(work, rest)
            return [work(first), *others]
    return [work(questions)]


def _work_out(tree: Tree, root: Path, search_path: Sequence[Path], questions: Questions) -> Worked:
    from unwaive.discovery.finder import Finder

    watched = cache.Watched(tree)
    finder, found = Finder(watched, root, search_path), {}
    # Syntax trees are many small objects. Left to itself, the collector walks them again and again.
    gc.disable()
    try:
        for path, asked in questions.items():
            answers = finder.answers(path, asked)
            gc.collect(0)
            found[path] = (
                watched.stamps.get(str(root / path)) or cache.stamp(tree, str(root / path)),
                answers,
            )
    finally:
        gc.enable()
    own = {str(root / path) for path in questions} - set(map(str, finder.interpreter.consulted))
    return found, {name: stamp for name, stamp in watched.stamps.items() if name not in own}
