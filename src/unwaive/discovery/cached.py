"""Answers from earlier runs, kept for as long as the files behind them are unchanged."""

import gc
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from unwaive import cache
from unwaive.discovery.answer import Answer
from unwaive.lists import ids
from unwaive.tree import Tree


def _restored(existence: str, reason: str, suggestions: list[str], is_group: bool) -> Answer:
    return Answer(existence, reason, tuple(suggestions), is_group)


def discover(
    tree: Tree, root: Path, search_path: Sequence[Path], names: Iterable[str], cache_folder: Path | None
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

    from unwaive.discovery.finder import Finder

    watched = cache.Watched(tree)
    finder = Finder(watched, root, search_path)
    # Syntax trees are many small objects. Left to itself, the collector walks them again and again.
    gc.disable()
    try:
        for path, asked in open_questions.items():
            found = finder.answers(path, asked)
            gc.collect(0)
            answers |= found
            stamp = watched.stamps.get(str(root / path)) or cache.stamp(tree, str(root / path))
            kept["files"][path] = (stamp, kept["files"].get(path, (None, {}))[1] | found)
    finally:
        gc.enable()
    own = {str(root / path) for path in open_questions} - set(map(str, finder.interpreter.consulted))
    kept["shared"] |= {name: stamp for name, stamp in watched.stamps.items() if name not in own}
    cache.save(file, key, kept)
    return answers
