"""Which tests may use one and the same object of a class, and so what it has cached."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from unwaive.impact.parts import Kind, Part
from unwaive.impact.references import Symbol
from unwaive.impact.roles import fixture_of
from unwaive.impact.sharing import Cache, Sharing, targets_of
from unwaive.impact.stores import is_constructor
from unwaive.impact.suite import Suite
from unwaive.results.coverage import Contexts


class _Users(NamedTuple):
    """The tests that may use an object of some class that they did not build."""

    by_name: Contexts  # through a variable, a cached function or a shared fixture
    idle: Contexts  # they built none, so any that they use is older
    seen: Contexts  # those of the idle that are on record in one of its methods


class Objects:
    """Answers for the class of a method."""

    def __init__(self, suite: Suite, sharing: Sharing) -> None:
        self._suite = suite
        self._code = suite.code
        self._sharing = sharing
        self._users_of = cache(self._find_users)

    def sharers(self, method: Part, contexts: Contexts) -> Contexts:
        """The tests that may use an object on which the method ran in these contexts."""
        users = self._users_of(method.path, method.classes)
        all_users = users.by_name | users.idle
        return all_users if contexts & (all_users | self._suite.coverage.outside) else users.seen

    def with_older_object(self, method: Part, contexts: Contexts) -> Contexts:
        """Those in which the object may be older than the test, or equal to one that is."""
        lineage = self._code.classes_behind(method.path, method.classes)
        has_library_base = any(self._code.references(part).foreign for part in lineage)
        if has_library_base or "__eq__" in {each.name for each in self._methods_in(lineage)}:
            return contexts
        users = self._users_of(method.path, method.classes)
        return contexts & (users.by_name | users.idle | self._suite.coverage.outside)

    def _find_users(self, path: Path, classes: tuple[str, ...]) -> _Users:
        methods = self._methods_in(self._code.classes_behind(path, classes))
        builders = 0
        visitors = 0
        for method in methods:
            visitors |= self._suite.entrants(method)
            if is_constructor(method) and self._suite.is_watched(method.path):
                builders |= self._suite.entrants(method)
        keepers = self._keepers(Symbol(path, classes[0]), {method.name for method in methods})
        idle = self._suite.coverage.everyone & ~builders
        return _Users(self._reached_from(keepers), idle, seen=idle & visitors)

    def _methods_in(self, lineage: list[Part]) -> list[Part]:
        return [method for part in lineage for method in self._code.methods_of(part)]

    def _keepers(self, cls: Symbol, methods: set[str]) -> list[Part]:
        """The code that may build an object of the class, and keeps it for many tests."""
        keepers = list(filter(self._is_fixture_of_unknown_work, self._shared_fixtures()))
        sources = [cls]  # with its subclasses, and the functions that call any of them
        for source in sources:
            for reader in self._code.readers(source):
                references = self._code.references(reader)
                is_call = source in references.called or bool(references.called_methods & methods)
                if is_call and self._keeps_result_of(reader, source):
                    keepers.append(reader)
                elif reader.kind is Kind.CLASS or (is_call and self._is_plain_function(reader)):
                    sources += {Symbol(reader.path, reader.name)}.difference(sources)
        return [keeper for keeper in keepers if self._suite.entrants(keeper)]

    def _shared_fixtures(self) -> list[Part]:
        parts = (part for module in self._code.modules_with("scope") for part in module.parts)
        fixtures = {part: fixture_of(part) for part in parts if part.kind is Kind.BODY}
        return [part for part, fixture in fixtures.items() if fixture and fixture.is_shared]

    def _is_fixture_of_unknown_work(self, part: Part) -> bool:
        fixture = fixture_of(part)
        gives_a_value = bool(fixture and not fixture.is_automatic)
        return gives_a_value and self._code.calls_unknown(self._code.references(part))

    def _is_plain_function(self, part: Part) -> bool:
        return not (fixture_of(part) or part.classes or self._suite.cases_of(part))

    def _keeps_result_of(self, part: Part, source: Symbol) -> bool:
        fixture = fixture_of(part)
        if part.kind is not Kind.BODY or (fixture and fixture.is_shared):
            return True
        stores = self._sharing.stores_with_work(part).items()
        works = [work for store, work in stores if not store.is_to_argument]
        is_stored = any(source in work.symbols for work in works)
        return is_stored or self._sharing.cache_of(part) is Cache.EVERYONE

    def _reached_from(self, keepers: list[Part]) -> Contexts:
        """The tests that run a keeper, or name what it keeps."""
        contexts = 0
        parts = dict.fromkeys(keepers)
        pending = list(keepers)
        while pending:
            part = pending.pop()
            is_seen = part.kind is Kind.BODY and self._suite.is_watched(part.path)
            contexts |= self._suite.cases_of(part) | (self._suite.entrants(part) if is_seen else 0)
            fixture = fixture_of(part)
            if fixture and fixture.is_automatic:
                contexts |= self._suite.served_by(part)
            if is_seen and not fixture and part not in keepers:
                continue
            for user in self._users_of_part(part):
                if user not in parts:
                    parts[user] = None
                    pending.append(user)
        return contexts

    def _users_of_part(self, part: Part) -> list[Part]:
        if fixture := fixture_of(part):
            return list(self._code.requesters(fixture.name))
        symbols = {Symbol(None if part.classes else part.path, name) for name in part.names}
        for store in self._code.stores(part):
            if not store.is_to_argument:
                # A statement that sets an attribute mostly sets up the object that it has read.
                targets = targets_of(self._code, part, store)
                symbols |= {each for each in targets if each.path or part.kind is Kind.BODY}
        return [reader for symbol in symbols for reader in self._code.readers(symbol)]
