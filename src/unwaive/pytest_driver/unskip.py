"""Lifts marks at run time. Like the probe, it is copied, and needs only Python 3.8 and pytest 7. PYTEST_DONT_REWRITE

A mark object does not know where it was written. So the places that make one are wrapped, and each notes its caller.
That finds a mark's tests exactly, through parameters, inheritance and shared names alike.
"""

from __future__ import annotations

import copy
import functools
import itertools
import os
import sys
import unittest
from pathlib import Path
from types import FrameType
from typing import Any

import pytest
from _pytest.skipping import evaluate_condition

_NAMES = ("skip", "skipif", "xfail")
_TAG = "_unwaive_subjects"


class Unskipper:
    def __init__(self, root: Path, marks: dict[str, Any]) -> None:
        self._spans: dict[str, list[tuple[str, list[int]]]] = {}
        for subject, (file, span) in marks.items():
            self._spans.setdefault(os.path.realpath(root / file), []).append((subject, span))
        self._real = functools.lru_cache(None)(os.path.realpath)
        self._wrap_pytest()
        for name, is_skipped in (
            ("skip", lambda _: True),
            ("skipIf", bool),
            ("skipUnless", lambda value: not value),
        ):
            setattr(unittest, name, self._wrapped_unittest(getattr(unittest, name), is_skipped))

    def _subjects_at(self, frame: FrameType) -> frozenset[str]:
        spans = self._spans.get(self._real(frame.f_code.co_filename), ())
        line, column = frame.f_lineno, None
        if spans and hasattr(frame.f_code, "co_positions"):
            _, last, _, column = next(
                itertools.islice(frame.f_code.co_positions(), frame.f_lasti // 2, None)
            )
            line = last or line
        if column is None:
            return frozenset(subject for subject, span in spans if span[0] <= line <= span[2])
        return frozenset(
            subject for subject, span in spans if span[:2] < [line, column] <= span[2:]
        )

    def _tagged(self, decorator: Any, frame: FrameType) -> Any:
        subjects = self._subjects_at(frame) if decorator.name in _NAMES else None
        return _with_subjects(decorator, subjects) if subjects else decorator

    def _wrap_pytest(self) -> None:
        generator: Any = type(pytest.mark)
        decorator: Any = pytest.MarkDecorator
        look_up, call = generator.__getattr__, decorator.__call__

        def tagged_look_up(owner: Any, name: str) -> Any:
            return self._tagged(look_up(owner, name), sys._getframe(1))

        def tagged_call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            owner = self._tagged(owner, sys._getframe(1))
            result, subjects = call(owner, *args, **kwargs), getattr(owner.mark, _TAG, None)
            return (
                _with_subjects(result, subjects)
                if subjects and isinstance(result, decorator)
                else result
            )

        generator.__getattr__, decorator.__call__ = tagged_look_up, tagged_call

    def _wrapped_unittest(self, original: Any, is_skipped: Any) -> Any:
        def skip(*args: Any, **kwargs: Any) -> Any:
            subjects = self._subjects_at(sys._getframe(1))
            if not subjects or not is_skipped(args[0] if args else kwargs.get("condition")):
                return original(*args, **kwargs)
            stand_in = _with_subjects(pytest.mark.skip, subjects)
            return stand_in(args[0]) if args and callable(args[0]) and len(args) == 1 else stand_in

        return skip

    def lift(self, items: list[Any]) -> dict[str, list[Any]]:
        """The tests on which each mark would have had an effect."""
        found: dict[str, list[Any]] = {}
        for item in items:
            for mark in item.iter_markers():
                for subject in getattr(mark, _TAG, ()):
                    found.setdefault(subject, []).extend([item] * _holds(item, mark))
        for node in {node for item in items for node in item.listchain()}:
            node.own_markers[:] = [mark for mark in node.own_markers if not hasattr(mark, _TAG)]
        return found


def _with_subjects(decorator: Any, subjects: frozenset[str]) -> Any:
    tagged = copy.copy(decorator)
    object.__setattr__(tagged, "mark", copy.copy(decorator.mark))
    object.__setattr__(tagged.mark, _TAG, subjects | getattr(decorator.mark, _TAG, frozenset()))
    return tagged


def _holds(item: Any, mark: Any) -> bool:
    conditions = [mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args
    try:
        return (
            mark.name == "skip"
            or not conditions
            or any(evaluate_condition(item, mark, each)[0] for each in conditions)
        )
    except (Exception, pytest.fail.Exception):
        return True
