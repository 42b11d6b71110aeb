"""Who may have called a function. A record says only that a test entered it."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from unwaive.impact.parts import Kind, Part
from unwaive.impact.references import References, Symbol
from unwaive.impact.sharing import Sharing, symbols_of
from unwaive.impact.stores import is_constructor
from unwaive.impact.suite import Suite
from unwaive.impact.uses import Chain, uses_in
from unwaive.results.coverage import Contexts
from unwaive.source.definitions import last_name
from unwaive.source.imports import EVERY_NAME

# They leave the function where it is. Any other decorator may hand it to who knows whom.
_PLAIN_DECORATORS = frozenset(
    """
    property setter deleter staticmethod classmethod abstractmethod overload override final
    cache lru_cache cached_property contextmanager asynccontextmanager
    """.split()
)


class Naming(NamedTuple):
    """The code that names a function."""

    symbols: frozenset[Symbol]  # by which it does so
    callers: list[Part]
    cache_wrappers: list[Part]  # the code that hands it to a cache
    is_passed_around: bool  # so that code which does not name it can call it too
    runs_when_read: bool  # as a property does; or else it may, as a function that is handed on

    def is_in(self, work: References) -> bool:
        return not self.symbols.isdisjoint(work.symbols if self.runs_when_read else work.called)


class Callers:
    """Finds callers by the names in the code, among those that ran in the same context."""

    def __init__(self, suite: Suite, sharing: Sharing) -> None:
        self._suite = suite
        self._sharing = sharing
        self._code = suite.code
        self.may_call_anything = cache(self._may_call_anything)
        self.naming = cache(self._find_naming)

    def all_that_ran(self, contexts: Contexts) -> Iterator[Part]:
        """Every part that may have called anything in these contexts."""
        return filter(_can_call, self._suite.parts_run_by(contexts))

    def unexplained(self, body: Part, contexts: Contexts) -> Contexts:
        """The contexts in which nothing that names the function is known to have run."""
        for caller in self.naming(body).callers:
            if is_constructor(body) and not self.naming(body).is_in(self._code.references(caller)):
                continue  # It names the class, but leaves the building to a `cls()` somewhere.
            is_test = caller.kind is Kind.BODY and self._suite.cases_of(caller)
            if self._suite.is_watched(caller.path) or is_test or caller.kind is not Kind.BODY:
                contexts &= ~self._suite.entrants(caller)
        return contexts

    def _find_naming(self, body: Part) -> Naming:
        symbols = symbols_of(body)
        if body.is_special_method:
            symbols += self._class_and_subclasses(body)
        readers = [part for symbol in symbols for part in self._code.readers(symbol)]
        decorators = {last_name(decorator) for decorator in body.decorators}
        is_passed_around = bool(decorators - _PLAIN_DECORATORS)
        if is_constructor(body):  # A metaclass may stand between it and those who call the class.
            lineage = self._code.classes_behind(body.path, body.classes)
            is_passed_around |= any("arg='metaclass'" in part.text for part in lineage)
        is_property = not decorators.isdisjoint(["property", "setter", "cached_property"])
        for reader in () if is_property else readers:
            references = self._code.references(reader)
            is_in_lambda = body.name in reader.deferred_names and not self._suite.cases_of(reader)
            # Most code that names a class without calling it is a subclass, or checks a type.
            is_telling = not body.is_special_method or reader.kind is Kind.ASSIGNMENT
            if is_in_lambda or (is_telling and not references.read.isdisjoint(symbols)):
                is_passed_around = True
        callers = list(filter(_can_call, dict.fromkeys(readers)))
        named = frozenset(symbol for symbol in symbols if symbol.name != EVERY_NAME)
        signature = self._code.module_at(body.path).signature_of(body)
        wrappers = [
            part for part in (*readers, signature) if self._sharing.puts_in_cache(part, body)
        ]
        return Naming(named, callers, wrappers, is_passed_around, is_property or not body.classes)

    def _may_call_anything(self, part: Part) -> bool:
        """A parameter that only ever holds named functions is no unknown thing to call."""
        uses = part.uses
        calls = {Chain(name, (), is_called=True) for name in uses.parameters} & uses.chains
        known = {call for call in calls if self._is_always_named(part, call.root)}
        references = self._code.references(part)
        if known:
            references = self._code.resolve(replace(uses, chains=uses.chains - known), part.path)
        return self._code.calls_unknown(references)

    def _is_always_named(self, body: Part, parameter: str) -> bool:
        """Whether each caller spells out the function that it gives, and so stands for this one."""
        if not body.function or body.classes or body.decorators:
            return False
        symbol = Symbol(body.path, body.name)
        readers = self._code.readers(symbol)
        if not readers or any(symbol in self._code.references(each).read for each in readers):
            return False
        names = [each.arg for each in (*body.function.args.posonlyargs, *body.function.args.args)]
        for reader in readers:
            nodes = [inner for node in reader.nodes for inner in ast.walk(node)]
            calls = [node for node in nodes if isinstance(node, ast.Call)]
            given = [
                dict(zip(names, call.args, strict=False)).get(parameter)
                for call in calls
                if last_name(call.func) == body.name
            ]
            is_decorated = reader.kind is Kind.SIGNATURE
            if not (
                is_decorated or (given and all(self._is_named(each, reader) for each in given))
            ):
                return False
        return True

    def _is_named(self, argument: ast.expr | None, caller: Part) -> bool:
        if isinstance(argument, ast.Lambda):
            return not self._code.calls_unknown(
                self._code.resolve(uses_in([argument]), caller.path)
            )
        if not isinstance(argument, ast.Name) or argument.id in caller.uses.parameters:
            return False
        symbols = self._code.resolve(uses_in([argument]), caller.path).read
        definitions = [part for symbol in symbols for part in self._code.definitions_of(symbol)]
        return bool(definitions) and all(part.function for part in definitions)

    def _class_and_subclasses(self, method: Part) -> list[Symbol]:
        symbols = [Symbol(method.path, method.classes[0]), Symbol(None, method.classes[-1])]
        for symbol in symbols:
            heirs = [part for part in self._code.readers(symbol) if part.kind is Kind.CLASS]
            derived = [Symbol(part.path, part.name) for part in heirs]
            symbols += [symbol for symbol in derived if symbol not in symbols]
        return symbols


def _can_call(part: Part) -> bool:
    """A class runs its metaclass, and an attribute may be a property."""
    if part.kind in (Kind.BODY, Kind.CLASS):
        return True
    return any(chain.is_called or chain.attributes for chain in part.uses.chains)
