"""The axes of one test function: from hooks, fixtures and marks, in the order in which pytest joins them."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from unwaive.discovery import hooks
from unwaive.discovery.axes import Axis
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.libraries import MULTIPLYING_MARKS, marks_of
from unwaive.discovery.evaluation.values import (
    ABSENT,
    Class,
    Function,
    Mark,
    Module,
    Runtime,
    Stream,
    Undecided,
    Unknown,
)
from unwaive.discovery.fixtures import Closure, Provider, requested_by
from unwaive.discovery.parameters import IdMaker, argument_names


@dataclass
class Parametrization:
    names: Any
    values: Any
    indirect: Any = False
    ids: Any = None
    scope: Any = None

    @classmethod
    def of(cls, mark: Mark) -> "Parametrization":
        renamed = {
            {"argnames": "names", "argvalues": "values"}.get(key, key): value
            for key, value in mark.kwargs.items()
        }
        found: Parametrization = ops.checked(cls, *mark.args, **renamed)
        return found

    def direct(self, runtime: Runtime) -> list[str]:
        names = argument_names(runtime, self.names)
        if isinstance(self.indirect, bool):
            return [] if self.indirect else names
        indirect = argument_names(runtime, self.indirect)
        return [name for name in names if name not in indirect]


@dataclass
class Site:
    """Where a test function is collected."""

    module: Module
    classes: Sequence[Class]  # outermost first
    plugins: Sequence[Module]
    providers: Sequence[Provider]
    used_by_ini: Sequence[str]
    maker: IdMaker

    def layouts(self, name: str, function: Function) -> list[list[Axis]]:
        """The possible rows of axes. There are several where pytest versions differ."""
        found = self.module.runtime.within_budget(lambda: self._layouts(name, function))
        return (
            [[Axis.open(found.reason, may_be_absent=True)]] if isinstance(found, Unknown) else found
        )

    def _marks(self, function: Function) -> tuple[list[Mark], int]:
        """Closest first; and how many are the function's own."""
        runtime = self.module.runtime
        marks = marks_of(runtime, function.attributes.get("pytestmark", ABSENT))
        own = len(marks)
        for holder in reversed(self.classes):
            for base in reversed(holder.lineage()):
                marks += marks_of(runtime, base.body.own("pytestmark"))
        marks += marks_of(runtime, self.module.own("pytestmark"))
        for mark in marks:
            if not isinstance(mark, Mark):
                raise ops.undecided(mark)
            if mark.name in MULTIPLYING_MARKS:
                raise Undecided(f"the plugin behind the mark {mark.name}")
        return marks, own

    def _layouts(self, name: str, function: Function) -> list[list[Axis]]:
        runtime = self.module.runtime
        marks, own = self._marks(function)
        is_first_reader = function.scope is self.module and (
            not self.classes or name in self.classes[-1].body.names
        )
        calls, from_marks = [], []
        for index, mark in enumerate(marks):
            if mark.name == "parametrize":
                call = Parametrization.of(mark)
                calls.append(call)
                from_marks.append(
                    self._mark_axis(call, is_first_reader and index < own and mark.uses == 1)
                )
        try:
            closure = Closure(
                runtime, self.providers, (name for call in calls for name in call.direct(runtime))
            )
            used = [
                name
                for mark in marks
                if mark.name == "usefixtures"
                for name in ops.plain(runtime, mark.args)
            ]
            orders = closure.orders(
                [*self.used_by_ini, *used, *requested_by(function, is_method=bool(self.classes))]
            )
        except Undecided as error:
            self._from_hooks(function, marks, Unknown(str(error)))
            return [[Axis.open(str(error), may_be_absent=True), *from_marks]]
        from_hooks = self._from_hooks(function, marks, orders[0])
        taken = {name for call in calls for name in argument_names(runtime, call.names)}
        varying = [
            [n for n in order if n not in taken and closure.parameters(n) is not ABSENT]
            for order in orders
        ]
        if from_hooks and varying[0]:
            raise Undecided("the order of pytest_generate_tests and parametrised fixtures")
        if isinstance(function.node, ast.AsyncFunctionDef) and all(
            mark.name != "asyncio" for mark in marks
        ):
            from_hooks = [
                Axis.open("the plugin that runs async tests", may_be_absent=True),
                *from_hooks,
            ]
        options = {name: closure.parameters(name).options for name in {*varying[0], *varying[1]}}
        axes = {
            name: self.maker.axis(name, given["params"], given.get("ids"))
            for name, given in options.items()
        }
        return [
            [*from_hooks, *map(axes.__getitem__, order), *from_marks]
            for order in dict.fromkeys(map(tuple, varying))
        ]

    def _mark_axis(self, call: Parametrization, is_first_reader: bool) -> Axis:
        values, ids = (
            Stream(part.items) if isinstance(part, Stream) else part
            for part in (call.values, call.ids)
        )
        if not is_first_reader and (isinstance(values, Stream) or isinstance(ids, Stream)):
            return Axis.open("an iterator that several tests share")
        axis = self.maker.axis(call.names, values, ids)
        if is_first_reader or not (
            doubled := [tuple(text.split("\\")) for text in axis.ids if "\\" in text]
        ):
            return axis
        # pytest keeps the ids of a mark's first use, and escapes them once more at each later one.
        return replace(
            axis,
            patterns=(*axis.patterns, *doubled),
            reason=axis.reason or "which test uses a mark first",
        )

    def _from_hooks(
        self, function: Function, marks: list[Mark], fixtures: list[str] | Unknown
    ) -> list[Axis]:
        owner = self.classes[-1] if self.classes else None
        found = hooks.generators(
            [
                *self.plugins,
                self.module,
                *(base.body for base in (owner.lineage() if owner else ())),
            ]
        )
        active: list[Axis] = []
        for hook in found:
            calls = hooks.generated(self.module.runtime, hook, function, owner, marks, fixtures)
            if calls is None or (
                calls and (active or hook.node.decorator_list or isinstance(fixtures, Unknown))
            ):
                place = f" at {hook.scope.where(hook.node)}" if isinstance(hook, Function) else ""
                raise Undecided(f"pytest_generate_tests{place}")
            active += [self.maker.axis(*call) for call in calls]
        return active
