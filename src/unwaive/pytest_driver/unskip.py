"""Lifts marks at run time, so that their tests run.

A mark object does not know where it was written. So the places that make one are wrapped, and each
notes its caller. That finds a mark's tests exactly, through parameters, inheritance and shared
names alike.

Like the probe, this file is copied, and needs only Python 3.8 and pytest 7. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import copy
import functools
import itertools
import operator
import os
import sys
import unittest
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import pytest
from _pytest.skipping import evaluate_condition

_NAMES = ("skip", "skipif", "xfail")
# On a mark that is to be lifted: the lookup keys of the waivers that it stands for.
_TAG = "_unwaive_keys"


class _Place(NamedTuple):
    """Where a waiver's mark starts and ends, each as a line and a column."""

    key: str
    start: tuple[int, int]
    end: tuple[int, int]


class Unskipper:
    """Tags the chosen marks as they are made, and takes them off their tests after collection."""

    def __init__(self, root: Path, marks: dict[str, Any]) -> None:
        self._places: dict[str, list[_Place]] = {}
        for key, (file, (first_line, first_column, last_line, last_column)) in marks.items():
            place = _Place(key, (first_line, first_column), (last_line, last_column))
            self._places.setdefault(os.path.realpath(root / file), []).append(place)
        self._real_path = functools.lru_cache(None)(os.path.realpath)
        self._wrap_pytest()
        self._wrap_unittest("skip", lambda _: True)
        self._wrap_unittest("skipIf", bool)
        self._wrap_unittest("skipUnless", operator.not_)

    def lift(self, items: list[Any]) -> dict[str, list[Any]]:
        """Takes the marks off, and gives the tests on which each would have had an effect."""
        by_key: dict[str, list[Any]] = {}
        for item in items:
            for mark in item.iter_markers():
                for key in getattr(mark, _TAG, ()):
                    affected = by_key.setdefault(key, [])
                    if _holds(item, mark):
                        affected.append(item)
        for node in {node for item in items for node in item.listchain()}:
            node.own_markers[:] = [mark for mark in node.own_markers if not hasattr(mark, _TAG)]
        return by_key

    def _keys_at(self, frame: FrameType) -> frozenset[str]:
        """The waivers whose mark the frame is evaluating."""
        places = self._places.get(self._real_path(frame.f_code.co_filename), ())
        line = frame.f_lineno
        column = None
        if places and hasattr(frame.f_code, "co_positions"):  # Since Python 3.11.
            positions = itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
            _, last_line, _, column = next(positions)
            line = last_line or line
        if column is None:
            return frozenset(p.key for p in places if p.start[0] <= line <= p.end[0])
        return frozenset(p.key for p in places if p.start < (line, column) <= p.end)

    def _tag_if_chosen(self, decorator: Any, frame: FrameType) -> Any:
        keys = self._keys_at(frame) if decorator.name in _NAMES else None
        return _with_keys(decorator, keys) if keys else decorator

    def _wrap_pytest(self) -> None:
        generator: Any = type(pytest.mark)
        decorator: Any = pytest.MarkDecorator
        look_up = generator.__getattr__
        call = decorator.__call__

        def tagged_look_up(owner: Any, name: str) -> Any:
            return self._tag_if_chosen(look_up(owner, name), sys._getframe(1))

        def tagged_call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            owner = self._tag_if_chosen(owner, sys._getframe(1))
            result = call(owner, *args, **kwargs)
            keys = getattr(owner.mark, _TAG, None)
            return _with_keys(result, keys) if keys and isinstance(result, decorator) else result

        generator.__getattr__ = tagged_look_up
        decorator.__call__ = tagged_call

    def _wrap_unittest(self, name: str, is_skipped: Callable[[Any], bool]) -> None:
        """unittest's skips cannot be undone, so a pytest mark stands in for a chosen one."""
        original = getattr(unittest, name)

        def skip(*args: Any, **kwargs: Any) -> Any:
            keys = self._keys_at(sys._getframe(1))
            condition = args[0] if args else kwargs.get("condition")
            if not keys or not is_skipped(condition):
                return original(*args, **kwargs)
            stand_in = _with_keys(pytest.mark.skip, keys)
            is_bare_decorator = len(args) == 1 and callable(args[0])
            return stand_in(args[0]) if is_bare_decorator else stand_in

        setattr(unittest, name, skip)


def _with_keys(decorator: Any, keys: frozenset[str]) -> Any:
    """A tagged copy. The original may be shared, and is frozen."""
    tagged = copy.copy(decorator)
    object.__setattr__(tagged, "mark", copy.copy(decorator.mark))
    object.__setattr__(tagged.mark, _TAG, keys | getattr(decorator.mark, _TAG, frozenset()))
    return tagged


def _holds(item: Any, mark: Any) -> bool:
    """Whether the mark's condition is true. One that cannot be evaluated counts as true."""
    conditions = [mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args
    if mark.name == "skip" or not conditions:
        return True
    try:
        results = (evaluate_condition(item, mark, condition) for condition in conditions)
        return any(is_true for is_true, _reason in results)
    except (Exception, pytest.fail.Exception):
        return True
