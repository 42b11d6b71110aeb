"""Which names in one file pytest would collect. It follows `PyCollector` and pytest's unittest plugin."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from unwaive import ids
from unwaive.discovery import axes, suggest
from unwaive.discovery.answer import Answer, Existence, exists, missing, unknown
from unwaive.discovery.axes import Axis
from unwaive.discovery.cases import Site
from unwaive.discovery.evaluation.values import (
    ABSENT,
    TEST_CASES,
    Class,
    Function,
    Lazy,
    Module,
    Native,
    Scope,
    Unknown,
    is_plain_base,
)
from unwaive.discovery.fixtures import Provider
from unwaive.discovery.hooks import Hooks
from unwaive.discovery.parameters import IdMaker
from unwaive.source.ini import Ini

Holder = Module | Class


@dataclass
class Surroundings:
    """What applies to every test file of a folder."""

    ini: Ini
    plugins: list[Module]
    providers: list[Provider]
    hooks: Hooks


def _depends(reason: str) -> Answer:
    return unknown(f"it depends on {reason}")


@dataclass
class Collector:
    module: Module
    path: str
    around: Surroundings
    _layouts: dict[str, list[list[Axis]]] = field(default_factory=dict)
    _providers: dict[Holder, Provider] = field(default_factory=dict)

    def answer(self, name: str) -> Answer:
        regexp = ids.regexp_of(name)
        parts = ids.split(regexp[0] if regexp else name)
        if reason := self.around.hooks.unsettling or self.module.doubt:
            return _depends(reason)
        holders: list[Holder] = [self.module]
        for depth, part in enumerate(parts.names):
            member = self._member(holders[-1], part)
            is_last = depth == len(parts.names) - 1
            if isinstance(member, Answer):
                return (
                    member
                    if member.existence == Existence.UNKNOWN
                    else self._not_found(parts, depth, holders, member)
                )
            if isinstance(member, Class):
                holders.append(member)
            elif not is_last:
                return missing(
                    f"{part} is a function, not a class",
                    "::".join((self.path, *parts.names[: depth + 1])),
                )
            elif regexp:
                return self._by_pattern(parts, self._layouts_of(parts, member, holders), regexp[1])
            else:
                return self._by_case(parts, self._layouts_of(parts, member, holders))
        if parts.case is not None or regexp:
            return missing(
                f"{parts.names[-1]} is a class, so it has no parameters of its own", parts.function
            )
        return self._has_tests(holders[-1])

    def _member(self, holder: Holder, name: str) -> Function | Class | Answer:
        ini, scopes = self.around.ini, _scopes(holder)
        value = holder.find(name) if isinstance(holder, Class) else holder.own(name)
        if value is ABSENT:
            made_up = (
                why
                for scope in scopes
                for start, why in scope.prefixes.items()
                if name.startswith(start)
            )
            reason = next(made_up, None) or next(
                (scope.open for scope in scopes if scope.open), None
            )
            return _depends(reason) if reason else missing("")
        if isinstance(value, Unknown | Native):
            return _depends(value.reason if isinstance(value, Unknown) else "a partial function")
        if not isinstance(value, Function | Class):
            return missing(f"{name} is not a test")
        is_test = _flag(value, "__test__")
        if isinstance(is_test, Unknown) or isinstance(switch := _flag(holder, "__test__"), Unknown):
            return _depends(f"`__test__` or an unknown base class of {name}")
        if any(flag is not ABSENT and not flag for flag in (is_test, switch)):
            return missing(f"`__test__ = False` hides {name} from pytest")
        home = value.scope.module if isinstance(value, Function) else value.body.module
        if (
            holder is self.module
            and home is not holder
            and not ini.flag("collect_imported_tests", default=True)
        ):
            return _depends("whether this pytest version knows collect_imported_tests")
        if isinstance(value, Class):
            return self._as_class(value, name, is_test is True, holder)
        if value.doubt:
            return _depends(value.doubt)
        if _is_test_case(holder):
            return (
                value
                if name.startswith("test")
                else _depends("runTest")
                if name == "runTest"
                else missing("")
            )
        return (
            value
            if ini.names_a_function(name) or is_test is True
            else missing(f"{name} is not named like a test")
        )

    def _as_class(self, value: Class, name: str, is_marked: bool, holder: Holder) -> Class | Answer:
        if reason := next((base.body.doubt for base in value.lineage() if base.body.doubt), None):
            return _depends(reason)
        if stranger := next(
            (b for b in value.ancestors if not isinstance(b, Class) and not is_plain_base(b)), None
        ):
            return _depends(f"the base class {stranger.reason}")
        if value.derives_from("abc.ABC") and any(
            isinstance(value.find(n), Unknown) for n in _names(value)
        ):
            return _depends(f"whether {name} is abstract")
        if _is_test_case(holder):
            return missing(f"pytest does not look for classes inside a TestCase, as {name} is")
        if _is_test_case(value):
            return value
        if not (is_marked or self.around.ini.names_a_class(name)):
            return missing(f"{name} is not named like a test class")
        for constructor in ("__init__", "__new__"):
            if (found := value.find(constructor)) is not ABSENT:
                refusal = missing(f"pytest does not collect {name}, because it has {constructor}")
                return _depends(found.reason) if isinstance(found, Unknown) else refusal
        return value

    def _members(self, holder: Holder) -> Iterator[tuple[str, Function | Class | Answer]]:
        """Of imported names only those that look like tests, so that libraries are not read."""
        ini = self.around.ini
        local = {
            name
            for scope in _scopes(holder)
            for name, value in scope.names.items()
            if isinstance(value, Class)
        }
        for name in _names(holder):
            if (
                name in local
                or name.startswith("test")
                or ini.names_a_function(name)
                or ini.names_a_class(name)
            ):
                yield name, self._member(holder, name)

    def _has_tests(self, holder: Holder, depth: int = 0) -> Answer:
        doubt = next((_depends(scope.open) for scope in _scopes(holder) if scope.open), None)
        for _, member in self._members(holder):
            answer = (
                self._has_tests(member, depth + 1)
                if isinstance(member, Class) and depth < 8
                else member
            )
            if not isinstance(answer, Answer) or answer.existence == Existence.EXISTS:
                return exists(is_group=True)
            doubt = doubt or (answer if answer.existence == Existence.UNKNOWN else None)
        values = [value for scope in _scopes(holder) for value in scope.names.values()]
        if (
            self.around.hooks.adding
            or "__test__" in self.module.source
            or "runTest" in _names(holder)
        ):
            doubt = doubt or _depends(self.around.hooks.adding or "`__test__` or runTest")
        if any(
            isinstance(value, Lazy) and value.origin and b"TestCase" in value.origin()
            for value in values
        ):
            doubt = doubt or _depends("the classes that it imports")
        return doubt or missing(f"{getattr(holder, 'name', self.path)} holds no tests")

    def _not_found(
        self, parts: ids.Parts, depth: int, holders: Sequence[Holder], refusal: Answer
    ) -> Answer:
        name, holder = parts.names[depth], holders[-1]
        if self.around.hooks.adding:
            return _depends(self.around.hooks.adding)
        is_doctest = "." in name or name == self.module.path.stem
        if (
            depth == 0
            and is_doctest
            and any("doctest" in word for word in self.around.ini.words("addopts"))
        ):
            return _depends("doctests")
        members = {
            known: member
            for known, member in self._members(holder)
            if not isinstance(member, Answer)
        }
        before, after = (self.path, *parts.names[:depth]), parts.names[depth + 1 :]
        options: list[tuple[str, ...]] = []
        # It may have moved into a class, out of one, or to another.
        last = parts.names[-1]
        for known, member in [("", self.module), *self._members(self.module)]:
            if isinstance(member, Module | Class) and isinstance(
                self._member(member, last), Function
            ):
                options.append((self.path, known, last) if known else (self.path, last))
        options = options or [(*before, known, *after) for known in suggest.closest(name, members)]
        case = "" if parts.case is None else f"[{parts.case}]"
        names = dict.fromkeys("::".join(option) + case for option in options)
        return missing(refusal.reason or f"{before[-1]} has no {name}", *list(names)[:3])

    def _layouts_of(
        self, parts: ids.Parts, function: Function, holders: Sequence[Holder]
    ) -> list[list[Axis]]:
        if _is_test_case(holders[-1]):
            return [[]]
        if parts.function not in self._layouts:
            for holder in holders:
                if holder not in self._providers:
                    self._providers[holder] = Provider(holder)
            ini = self.around.ini
            keeps_unicode = ini.flag(
                "disable_test_id_escaping_and_forfeit_all_rights_to_community_support",
                default=False,
            )
            site = Site(
                self.module,
                [holder for holder in holders if isinstance(holder, Class)],
                self.around.plugins,
                [*self.around.providers, *(self._providers[holder] for holder in holders)],
                ini.words("usefixtures"),
                IdMaker(self.module.runtime, not keeps_unicode, self.around.hooks.naming),
            )
            self._layouts[parts.function] = site.layouts(parts.names[-1], function)
        return self._layouts[parts.function]

    def _by_case(self, parts: ids.Parts, layouts: list[list[Axis]]) -> Answer:
        if parts.case is None:
            return exists(
                is_group=all(any(not axis.may_be_absent for axis in layout) for layout in layouts)
            )
        verdicts = {axes.match(layout, parts.case) for layout in layouts}
        if verdicts == {True}:
            return exists()
        if verdicts != {False} or self.around.hooks.adding:
            reasons = (axis.reason for layout in layouts for axis in layout if axis.patterns)
            return unknown(
                f"its parameters depend on {self.around.hooks.adding or next(reasons, 'the pytest version')}"
            )
        if not layouts[0]:
            return missing(f"{parts.names[-1]} has no parameters", parts.function)
        cases = suggest.cases(layouts[0], parts.case)
        return missing(
            f"{parts.names[-1]} has no case [{parts.case}]",
            *(f"{parts.function}[{case}]" for case in cases),
        )

    def _by_pattern(self, parts: ids.Parts, layouts: list[list[Axis]], pattern: str) -> Answer:
        matches, verdicts = re.compile(pattern).match, set()
        for layout in layouts:
            cases, is_all = axes.some_cases(layout)
            found = any(matches(case) and axes.match(layout, case) for case in cases)
            verdicts.add(True if found else False if is_all else None)
        if verdicts == {False}:
            return missing(f"no case of {parts.names[-1]} matches the pattern")
        return (
            exists(is_group=True)
            if verdicts == {True}
            else unknown("not all of its cases can be listed")
        )


def _scopes(holder: Holder) -> list[Scope]:
    return (
        [base.body for base in holder.lineage()]
        if isinstance(holder, Class)
        else holder.with_stars()
    )


def _names(holder: Holder) -> list[str]:
    return list(dict.fromkeys(name for scope in _scopes(holder) for name in scope.names))


def _flag(value: Function | Holder, name: str) -> Any:
    if isinstance(value, Function):
        return value.attributes.get(name, ABSENT)
    return value.find(name) if isinstance(value, Class) else value.own(name)


def _is_test_case(holder: Holder) -> bool:
    return isinstance(holder, Class) and holder.derives_from(*TEST_CASES)
