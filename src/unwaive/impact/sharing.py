"""How one run of some code can serve later ones: through caches, and what it stores."""

import re
from enum import Enum, auto
from functools import cache

from unwaive.impact.codebase import Codebase
from unwaive.impact.parts import Kind, Part
from unwaive.impact.references import References, Symbol
from unwaive.impact.roles import fixture_of
from unwaive.impact.stores import Store, is_constructor
from unwaive.impact.suite import Suite
from unwaive.impact.uses import Chain, Uses, dotted_name, uses_in
from unwaive.results.coverage import Contexts
from unwaive.source.imports import EVERY_NAME

_NAME_OF_A_CACHE = re.compile(r"cache|memo(?!ry)|once|singleton|lazy|reify", re.IGNORECASE)
_NAME_OF_A_PROPERTY = re.compile(r"prop|attr|reify", re.IGNORECASE)
# With a decorator from these, each call of a function runs its body.
_TRANSPARENT = (
    *("property", "staticmethod", "classmethod"),
    *("abc", "contextlib", "functools", "typing", "typing_extensions", "warnings"),
    *("pytest", "unittest"),
)
_RUN_WITH_A_CLASS = ("__init_subclass__", "__set_name__", "__init__", "__new__")


class Cache(Enum):
    """Who gets a function's result without running it."""

    NOBODY = auto()
    ITS_OBJECT = auto()
    EVERYONE = auto()


class Sharing:
    """Judges the functions of one suite's code."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._code = suite.code
        self.cache_of = cache(self._find_cache)
        self.sources_of = cache(self._resolve_sources)

    def borrowers(self, method: Part) -> Contexts:
        """The tests that may use an object of the method's class which another test has used."""
        coverage = self._suite.coverage
        lineage = self._code.classes_behind(method.path, method.classes)
        methods = [each for part in lineage for each in self._code.methods_of(part)]
        builders = 0
        for constructor in filter(is_constructor, methods):
            if not self._suite.is_watched(constructor.path):
                return coverage.everyone
            builders |= self._suite.entrants(constructor)
        is_shown_shared = self._suite.entrants(method) & (~builders | coverage.outside)
        if is_shown_shared or self._is_built_to_last(method):
            return coverage.everyone
        return coverage.everyone & ~builders

    def wraps_in_cache(self, part: Part) -> bool:
        """Whether it has a call like `cache(function)`."""
        called = (chain.last for chain in part.uses.chains if chain.is_called)
        return not part.decorators and any(map(_NAME_OF_A_CACHE.search, called))

    def _is_built_to_last(self, method: Part) -> bool:
        """Whether its class, or one derived from it, is used by code that runs only once."""
        symbols = [Symbol(method.path, method.classes[0])]
        for symbol in symbols:
            for reader in self._code.readers(symbol):
                subclass = Symbol(reader.path, reader.name)
                if reader.kind is Kind.CLASS and subclass not in symbols:
                    symbols.append(subclass)
                elif self._runs_once(reader):
                    return True
        return False

    def _runs_once(self, part: Part) -> bool:
        if part.kind is not Kind.BODY:
            return part.kind in (Kind.ASSIGNMENT, Kind.EFFECT) and part.uses.has_call
        fixture = fixture_of(part)
        is_cached = self.cache_of(part) is Cache.EVERYONE
        fills_variable = any(not store.is_to_argument for store in self._code.stores(part))
        return bool(fixture and fixture.is_shared) or is_cached or fills_variable

    def _find_cache(self, body: Part) -> Cache:
        for decorator in body.decorators:
            name = dotted_name(decorator)
            references = self._code.resolve(uses_in([decorator]), body.path)
            if _NAME_OF_A_CACHE.search(name) or self._may_cache(references):
                is_property = body.classes and _NAME_OF_A_PROPERTY.search(name)
                return Cache.ITS_OBJECT if is_property else Cache.EVERYONE
        return Cache.NOBODY

    def _may_cache(self, decorator: References) -> bool:
        """One of the project's that keeps results in a variable is found by what it stores."""
        if any(name.partition(".")[0] not in _TRANSPARENT for name in decorator.foreign):
            return True
        names = list(decorator.foreign)
        for symbol in decorator.read:
            for part in self._code.definitions_of(symbol) if symbol.path else ():
                names += self._code.references(part).foreign
                if part.kind is Kind.CLASS:
                    methods = self._code.methods_of(part)
                    if any(self._code.stores(each) for each in methods if not is_constructor(each)):
                        return True
        return any(map(_NAME_OF_A_CACHE.search, names))

    def _resolve_sources(self, part: Part) -> list[References]:
        """For each of its stores, in order: what the stored work refers to."""
        sources = []
        for store in self._code.stores(part):
            uses = Uses(store.sources.chains, parameters=store.sources.parameters)
            uses.import_statements = part.uses.import_statements
            sources.append(self._code.resolve(uses, part.path))
        return sources


def symbols_of(part: Part) -> list[Symbol]:
    """The names by which other code can refer to what the part binds."""
    symbols = [Symbol(None, name) for name in part.names if part.classes or name[:2] != "__"]
    if not part.classes:
        symbols += [Symbol(part.path, name) for name in (*part.names, EVERY_NAME)]
    return symbols


def targets_of(code: Codebase, part: Part, store: Store) -> set[Symbol]:
    """The attribute that a store writes to, or else the variable."""
    uses = Uses({store.target}, import_statements=part.uses.import_statements)
    uses.parameters = part.uses.parameters
    references = code.resolve(uses, part.path)
    symbols = references.read or (set() if references.foreign else references.passed)
    return {symbol for symbol in symbols if not symbol.path} or symbols


def side_effects_of(code: Codebase, statement: Part) -> set[Symbol]:
    """What a statement may fill, itself or through the functions that it calls: a registry, say."""
    symbols: set[Symbol] = set()
    if statement.kind is not Kind.ASSIGNMENT:
        symbols |= _objects_called_on(code, statement)
    running = [statement]
    if statement.kind is Kind.CLASS:
        symbols.add(Symbol(None, "__subclasses__"))
        for part in code.classes_behind(statement.path, (*statement.classes, statement.name))[1:]:
            running += [each for each in code.methods_of(part) if each.name in _RUN_WITH_A_CLASS]
    for part in running:
        for store in code.stores(part):
            if not store.is_to_argument:
                symbols |= targets_of(code, part, store)
        running += [callee for callee in _callees_of(code, part) if callee not in running]
    return symbols


def _objects_called_on(code: Codebase, statement: Part) -> set[Symbol]:
    """Such as `app` in `@app.route("/")`, and in `install(app)` as a statement of its own."""
    chains: set[Chain] = set()
    for chain in statement.uses.chains:
        if statement.kind is Kind.EFFECT or (chain.is_called and chain.attributes):
            chains.add(chain)
    symbols = code.resolve(Uses(chains), statement.path).read
    return {symbol for symbol in symbols if symbol.path and symbol.name != EVERY_NAME}


def _callees_of(code: Codebase, part: Part) -> list[Part]:
    """The functions that it calls by their names, and the constructors of such classes."""
    callees: list[Part] = []
    for symbol in code.references(part).called:
        for definition in code.definitions_of(symbol) if symbol.path else ():
            if definition.kind is Kind.CLASS:
                callees += filter(is_constructor, code.methods_of(definition))
            elif definition.kind is Kind.BODY:
                callees.append(definition)
    return callees
