"""The calls that end a running test as skipped or as expected to fail."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from unwaive.lists.waiver import Marker, MarkPlace
from unwaive.marks.branches import Conditions, branches, in_words
from unwaive.marks.kinds import CALLS, Kind, Mark
from unwaive.marks.scopes import Scope
from unwaive.marks.sites import Chain, Site, Target
from unwaive.marks.targets import MarkedFile
from unwaive.source import definitions
from unwaive.source.definitions import Definition

MAY_BE_A_CALL = re.compile(r"(?<!mark\.)\b(?:xfail|skip|[sS]kipTest)\s*\(")


@dataclass(frozen=True)
class CallFinder:
    """Walks the functions of one file that have one of these lines."""

    file: MarkedFile
    module: Scope
    foreign_names: Callable[[ast.expr, Scope], set[str]]
    lines: Sequence[int]  # those that look like such a call

    def in_body(self, body: Sequence[ast.stmt], chain: Chain = ()) -> Iterator[tuple[Site, Mark]]:
        for statement, conditions in branches(body):
            last_line = statement.end_lineno or statement.lineno
            if not any(statement.lineno <= line <= last_line for line in self.lines):
                continue
            match statement:
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    yield from self.in_body(statement.body, (*chain, statement))
                case ast.Expr(call) | ast.Raise(call) | ast.Return(call) if isinstance(
                    call, ast.Call
                ):
                    scope = Scope(self.file.path, body, self.module)
                    yield from self._at(call, scope, chain, conditions)

    def _at(
        self, call: ast.Call, scope: Scope, chain: Chain, conditions: Conditions
    ) -> Iterator[tuple[Site, Mark]]:
        names = self.foreign_names(call.func, scope)
        markers = [CALLS[name] for name in names if name in CALLS]
        if definitions.last_name(call.func) == "skipTest":
            markers.append(Marker.SKIP)
        if not markers:
            return
        test = self._test_among(chain)
        if len(test) != len(chain):
            conditions = (*conditions, in_words(f"{chain[-1].name} is called"))
        test_id = self.file.id_of(test)
        target = Target(MarkPlace.CALL, test_id, test_id, self.file.accepted_id(test))
        reasons = [*call.args[:1], *(each.value for each in call.keywords if each.arg == "reason")]
        mark = Mark(Kind(markers[0], ends_with_reason=True), list(map(scope.inline, reasons[:1])))
        yield Site(call, target, guards=conditions), mark

    def _test_among(self, chain: Chain) -> Sequence[Definition]:
        """The start of the chain, as far as it names a test or the class around a helper."""
        for length, node in enumerate(chain):
            if not isinstance(node, ast.ClassDef):
                is_test = self.file.is_test(chain[: length + 1])
                return chain[: length + is_test]
        return chain
