"""Who may have called a function. A record says only that a test entered it."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from unwaive.impact.parts import Kind, Part
from unwaive.impact.references import Symbol
from unwaive.impact.sharing import symbols_of
from unwaive.impact.stores import is_constructor
from unwaive.impact.suite import Suite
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
    is_passed_around: bool  # so that code which does not name it can call it too


class Callers:
    """Finds callers by the names in the code, among those that ran in the same context."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._code = suite.code
        self.naming = cache(self._find_naming)

    def all_that_ran(self, contexts: Contexts) -> Iterator[Part]:
        """Every part that may have called anything in these contexts."""
        for path in self._code.files:
            if contexts & self._suite.visitors(path):
                for part in filter(_can_call, self._code.module_at(path).parts):
                    if contexts & self._suite.entrants(part):
                        yield part

    def unexplained(self, body: Part, contexts: Contexts) -> Contexts:
        """The contexts in which nothing that names the function is known to have run."""
        for caller in self.naming(body).callers:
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
        is_passed_around = bool(decorators - _PLAIN_DECORATORS) or is_constructor(body)
        is_read_for_its_value = not decorators.isdisjoint(["property", "setter", "cached_property"])
        for reader in () if is_read_for_its_value else readers:
            references = self._code.references(reader)
            is_in_lambda = reader.kind is not Kind.BODY and "Lambda(" in reader.text
            if is_in_lambda or not references.read.isdisjoint(symbols):
                is_passed_around = True
        callers = list(filter(_can_call, dict.fromkeys(readers)))
        named = frozenset(symbol for symbol in symbols if symbol.name != EVERY_NAME)
        return Naming(named, callers, is_passed_around)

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
