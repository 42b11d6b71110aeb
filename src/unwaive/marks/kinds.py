"""The marks of pytest and unittest, and what their arguments say."""

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

from unwaive.lists.waiver import Marker
from unwaive.marks.branches import Conditions, negated

_PLACEHOLDER = re.compile(r"%[dis]|\{0?\}")


class Kind(NamedTuple):
    """What one of the marks does, and how it is called."""

    marker: Marker
    ends_with_reason: bool  # whether its last positional argument is the reason
    is_inverted: bool = False  # it applies where its condition is false
    custom_name: str = ""
    is_call: bool = False  # it is no mark to pytest, but ends the test while that runs


KINDS = {
    "pytest.mark.skip": Kind(Marker.SKIP, ends_with_reason=True),
    "pytest.mark.skipif": Kind(Marker.SKIP, ends_with_reason=False),
    "pytest.mark.xfail": Kind(Marker.XFAIL, ends_with_reason=False),
    "unittest.skip": Kind(Marker.SKIP, ends_with_reason=True),
    "unittest.skipIf": Kind(Marker.SKIP, ends_with_reason=True),
    "unittest.skipUnless": Kind(Marker.SKIP, ends_with_reason=True, is_inverted=True),
    "unittest.expectedFailure": Kind(Marker.XFAIL, ends_with_reason=False),
}
# What ends a running test. Each takes its reason first.
CALLS = {"pytest.xfail": Marker.XFAIL, "pytest.skip": Marker.SKIP, "unittest.SkipTest": Marker.SKIP}


class Mark(NamedTuple):
    """A mark with all that it has been given, wherever that was written."""

    kind: Kind
    positional: Sequence[ast.expr] = ()
    keywords: Sequence[ast.keyword] = ()
    guards: Conditions = ()  # under which the code chooses it
    does_more: bool = False

    @property
    def reason(self) -> str | None:
        """On one line. Where its value is not known, its source stands in."""
        node = self._keyword("reason") or self._last_as_reason
        words = _words_in(node) if node else ""
        words = words.encode(errors="replace").decode()  # A literal may hold a lone surrogate.
        return " ".join(words.split()) or None

    @property
    def conditions(self) -> Conditions:
        """All must be true. Of the mark's own conditions one is enough, so they count as one."""
        own = [node for node in self.positional if node is not self._last_as_reason]
        if self.kind.custom_name:
            own = []
        if named := self._keyword("condition"):
            own.append(named)
        if not own:
            return self.guards
        either = own[0] if len(own) == 1 else ast.BoolOp(ast.Or(), own)
        return (*self.guards, negated(either) if self.kind.is_inverted else either)

    @property
    def extras(self) -> tuple[str, ...]:
        """Such as `strict=True`."""
        others = [each for each in self.keywords if each.arg not in ("reason", "condition")]
        return tuple(f"{each.arg or '**'}={ast.unparse(each.value)}" for each in others)

    @property
    def _last_as_reason(self) -> ast.expr | None:
        is_reason = self.kind.ends_with_reason and not self._keyword("reason")
        return self.positional[-1] if is_reason and self.positional else None

    def _keyword(self, name: str) -> ast.expr | None:
        return next((each.value for each in reversed(self.keywords) if each.arg == name), None)


def _words_in(node: ast.expr) -> str:
    match node:
        case ast.Constant(value):
            return "" if value is None else str(value)
        case ast.JoinedStr(parts):
            return "".join(map(_words_in, parts))
        case ast.FormattedValue(value):
            return _words_in(value)
        case ast.BinOp(left, ast.Add(), right):
            return _words_in(left) + _words_in(right)
        case ast.BinOp(ast.Constant(str(template)), ast.Mod(), values):
            return _filled(template, values.elts if isinstance(values, ast.Tuple) else [values])
        case ast.Call(ast.Attribute(ast.Constant(str(template)), "format"), values):
            return _filled(template, values)
    return ast.unparse(node)


def _filled(template: str, values: Sequence[ast.expr]) -> str:
    words = map(_words_in, values)
    return _PLACEHOLDER.sub(lambda placeholder: next(words, placeholder[0]), template)
