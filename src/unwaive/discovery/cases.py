"""The axes of one test function: from hooks, fixtures and marks, in pytest's order."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from unwaive.discovery import metafunc
from unwaive.discovery.axes import Axis, Layout
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.libraries import MULTIPLYING_MARKS, marks_of
from unwaive.discovery.evaluation.values import (
    ABSENT,
    Class,
    Function,
    Mark,
    Module,
    Runtime,
    Scope,
    Stream,
    Undecided,
    Unknown,
)
from unwaive.discovery.fixtures import Closure, Provider, requested_by
from unwaive.discovery.parameters import IdMaker, Parametrization, argument_names


class _Marks(NamedTuple):
    """The marks that apply to a test, closest first."""

    all: list[Mark]
    own_count: int  # how many of them are on the function itself


class _ParametrizeMark(NamedTuple):
    """A `parametrize` mark: its arguments, and the axis that they give."""

    call: Parametrization
    axis: Axis


@dataclass
class Site:
    """Where a test function is collected, with all that can give it parameters there."""

    module: Module
    classes: Sequence[Class]  # outermost first
    plugins: Sequence[Module]
    providers: Sequence[Provider]
    used_by_ini: Sequence[str]  # the fixtures of the `usefixtures` option
    id_maker: IdMaker

    @property
    def _runtime(self) -> Runtime:
        return self.module.runtime

    def layouts(self, name: str, function: Function) -> list[Layout]:
        """The function's possible rows of axes. There are several where pytest versions differ."""
        compute = partial(self._layouts, name, function)
        layouts: list[Layout] | Unknown = self._runtime.within_budget(compute)
        if isinstance(layouts, Unknown):
            return [[Axis.unknown(layouts.reason, may_be_absent=True)]]
        return layouts

    def _layouts(self, name: str, function: Function) -> list[Layout]:
        marks = self._marks(function)
        parametrize_marks = self._parametrize_marks(name, function, marks)
        calls = [mark.call for mark in parametrize_marks]
        from_marks = [mark.axis for mark in parametrize_marks]

        try:
            closure = self._closure(calls)
            orders = closure.orders(self._requested_fixtures(function, marks.all))
        except Undecided as error:
            # Called for what it raises: with a hook at work, not even the marks' axes are sure.
            self._hook_axes(function, marks.all, Unknown(str(error)))
            return [[Axis.unknown(str(error), may_be_absent=True), *from_marks]]

        from_plugins = self._hook_axes(function, marks.all, orders[0])
        varying_orders = self._keep_parametrised(orders, closure, calls)
        if from_plugins and varying_orders[0]:
            raise Undecided("the order of pytest_generate_tests and parametrised fixtures")
        if _needs_unknown_async_plugin(function, marks.all):
            backend = Axis.unknown("the plugin that runs async tests", may_be_absent=True)
            from_plugins.insert(0, backend)
        return [
            [*from_plugins, *from_fixtures, *from_marks]
            for from_fixtures in self._fixture_axes(varying_orders, closure)
        ]

    def _marks(self, function: Function) -> _Marks:
        """The marks of the function, of its classes and of its module."""
        runtime = self._runtime
        marks = marks_of(runtime, function.attributes.get("pytestmark", ABSENT))
        own_count = len(marks)
        for holder in reversed(self.classes):
            for base in reversed(holder.lineage()):
                marks += marks_of(runtime, base.body.own("pytestmark"))
        marks += marks_of(runtime, self.module.own("pytestmark"))
        for mark in marks:
            if not isinstance(mark, Mark):
                raise ops.undecided(mark)
            if mark.name in MULTIPLYING_MARKS:
                raise Undecided(f"the plugin behind the mark {mark.name}")
        return _Marks(marks, own_count)

    def _parametrize_marks(
        self, name: str, function: Function, marks: _Marks
    ) -> list[_ParametrizeMark]:
        is_inherited = bool(self.classes) and name not in self.classes[-1].body.names
        is_defined_here = function.scope is self.module and not is_inherited
        parametrize_marks = []
        for index, mark in enumerate(marks.all):
            if mark.name != "parametrize":
                continue
            call = Parametrization.of(mark)
            is_first_reader = is_defined_here and index < marks.own_count and mark.uses == 1
            if is_first_reader:
                axis = self.id_maker.axis(call.names, _copy(call.values), _copy(call.ids))
            else:
                axis = self._shared_mark_axis(call)
            parametrize_marks.append(_ParametrizeMark(call, axis))
        return parametrize_marks

    def _shared_mark_axis(self, call: Parametrization) -> Axis:
        """The axis of a mark that pytest may have applied to another test before this one."""
        if isinstance(call.values, Stream) or isinstance(call.ids, Stream):
            return Axis.unknown("an iterator that several tests share")
        axis = self.id_maker.axis(call.names, call.values, call.ids)
        # pytest keeps the ids of a mark's first use, and escapes them once more at each later one.
        escaped_again = [tuple(text.split("\\")) for text in axis.ids if "\\" in text]
        if not escaped_again:
            return axis
        return replace(
            axis,
            patterns=(*axis.patterns, *escaped_again),
            reason=axis.reason or "which test uses a mark first",
        )

    def _closure(self, calls: Sequence[Parametrization]) -> Closure:
        given = []
        for call in calls:
            given += call.direct_names(self._runtime)
        return Closure(self.providers, given)

    def _requested_fixtures(self, function: Function, marks: Sequence[Mark]) -> list[str]:
        requested = list(self.used_by_ini)
        for mark in marks:
            if mark.name == "usefixtures":
                requested += ops.plain(self._runtime, mark.args)
        requested += requested_by(function, is_method=bool(self.classes))
        return requested

    def _keep_parametrised(
        self, orders: Sequence[list[str]], closure: Closure, calls: Sequence[Parametrization]
    ) -> list[tuple[str, ...]]:
        """Each order of fixtures, with only those that have parameters which no mark overrides."""
        overridden = set()
        for call in calls:
            overridden.update(argument_names(self._runtime, call.names))

        def varies(fixture: str) -> bool:
            return fixture not in overridden and closure.parameters(fixture) is not ABSENT

        return [tuple(filter(varies, order)) for order in orders]

    def _fixture_axes(self, orders: Sequence[tuple[str, ...]], closure: Closure) -> list[Layout]:
        """The axes of the fixtures, in each of the orders that differ."""
        axes: dict[str, Axis] = {}
        layouts: list[Layout] = []
        for order in dict.fromkeys(orders):
            for name in order:
                if name not in axes:
                    options = closure.parameters(name).options
                    axes[name] = self.id_maker.axis(name, options["params"], options.get("ids"))
            layouts.append([axes[name] for name in order])
        return layouts

    def _hook_axes(
        self, function: Function, marks: Sequence[Mark], fixtures: list[str] | Unknown
    ) -> list[Axis]:
        """The axes that `pytest_generate_tests` hooks add."""
        owner = self.classes[-1] if self.classes else None
        scopes: list[Scope] = [*self.plugins, self.module]
        if owner:
            scopes += [base.body for base in owner.lineage()]
        test = metafunc.Definition(function, owner, marks, fixtures)

        axes: list[Axis] = []
        for hook in metafunc.find_hooks(scopes):
            calls = metafunc.run_hook(self._runtime, hook, test)
            if calls is None:
                raise _undecided_by(hook)
            # Where these axes go is not known beside another hook's, under a decorator such as
            # `hookimpl(trylast=True)`, or among unknown fixtures.
            if calls and (axes or hook.node.decorator_list or isinstance(fixtures, Unknown)):
                raise _undecided_by(hook)
            axes += [self.id_maker.axis(call.names, call.values, call.ids) for call in calls]
        return axes


def _copy(value: Any) -> Any:
    """A copy of an iterator, so that reading it here does not use it up. Else the value itself."""
    return Stream(value.items) if isinstance(value, Stream) else value


def _needs_unknown_async_plugin(function: Function, marks: Sequence[Mark]) -> bool:
    """Whether it is async and not pytest-asyncio's. Other plugins may add an axis to it."""
    is_async = isinstance(function.node, ast.AsyncFunctionDef)
    return is_async and all(mark.name != "asyncio" for mark in marks)


def _undecided_by(hook: Any) -> Undecided:
    place = f" at {hook.scope.where(hook.node)}" if isinstance(hook, Function) else ""
    return Undecided(f"pytest_generate_tests{place}")
