"""Who may have called a function. A record says only that a test entered it."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from unwaive.impact.parts import Function, Kind, Part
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
_PROPERTY_DECORATORS = frozenset(["property", "setter", "cached_property"])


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
        readers = list(dict.fromkeys(part for each in symbols for part in self._code.readers(each)))
        signature = self._code.module_at(body.path).signature_of(body)
        is_property = not _PROPERTY_DECORATORS.isdisjoint(map(last_name, body.decorators))
        is_handed_on = not is_property and any(
            self._hands_on(each, body, symbols) for each in readers
        )
        return Naming(
            symbols=frozenset(symbol for symbol in symbols if symbol.name != EVERY_NAME),
            callers=list(filter(_can_call, readers)),
            cache_wrappers=[
                part for part in (*readers, signature) if self._sharing.puts_in_cache(part, body)
            ],
            is_passed_around=is_handed_on or self._has_go_between(body),
            runs_when_read=is_property or not body.classes,
        )

    def _hands_on(self, reader: Part, body: Part, symbols: list[Symbol]) -> bool:
        """Whether code that names the function may give it to other code to call."""
        if body.name in reader.deferred_names and not self._suite.cases_of(reader):
            return True
        # Most code that names a class without calling it is a subclass, or checks a type.
        is_telling = not body.is_special_method or reader.kind is Kind.ASSIGNMENT
        return is_telling and not self._code.references(reader).read.isdisjoint(symbols)

    def _has_go_between(self, body: Part) -> bool:
        """Whether a decorator, or a metaclass, stands between it and those who call it."""
        if not _PLAIN_DECORATORS.issuperset(map(last_name, body.decorators)):
            return True
        lineage = self._code.classes_behind(body.path, body.classes) if is_constructor(body) else []
        keywords = [
            node for part in lineage for node in part.nodes if isinstance(node, ast.keyword)
        ]
        return any(keyword.arg == "metaclass" for keyword in keywords)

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
        return all(self._gives_named(reader, body.function, parameter) for reader in readers)

    def _gives_named(self, caller: Part, function: Function, parameter: str) -> bool:
        if caller.kind is Kind.SIGNATURE:  # It is a decorator there.
            return True
        names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
        nodes = [inner for node in caller.nodes for inner in ast.walk(node)]
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        own_calls = [call for call in calls if last_name(call.func) == function.name]
        given = [dict(zip(names, call.args, strict=False)).get(parameter) for call in own_calls]
        return bool(given) and all(self._is_named(argument, caller) for argument in given)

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
