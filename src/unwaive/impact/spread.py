"""Follows a change through the code to the recorded tests that it can reach.

The argument is that a test which ran nothing that has changed, and used nothing that changed code
made, runs now just as it did. So a change spreads in four ways, each a step below:

- A part that is *altered*, or reads what is, runs differently for those who ran it.
- What *ran* differently may have done so for a caller that keeps the result for others.
- A name that is *redefined*, or under which a result is *kept*, alters its readers.
- An *import* that runs differently may fail, or leave anything behind, for all who import it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from unwaive.impact.callers import Callers
from unwaive.impact.objects import Objects
from unwaive.impact.parts import Kind, Part
from unwaive.impact.references import References, Symbol
from unwaive.impact.roles import PYTEST_VARIABLES, Fixture, fixture_of
from unwaive.impact.sharing import (
    Cache,
    Sharing,
    names_of_result,
    side_effects_of,
    symbols_of,
    targets_of,
)
from unwaive.impact.stores import Store, is_constructor
from unwaive.impact.suite import Suite
from unwaive.results.coverage import Contexts
from unwaive.util.files import display_path

_IMPORTS_BY_NAME = ("importlib", "__import__", "pkgutil", "runpy", "pytest.importorskip")

_Step = Callable[[Any, Contexts], None]


class Reached(NamedTuple):
    """Some tests, and how a change reaches them."""

    contexts: Contexts
    link: str  # what they do, such as "it enters shop.py: price"
    cause: str  # the change


class Spread:
    """Gathers the tests that changes reach. Each step is taken once for each context."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._code = suite.code
        self._everyone = suite.coverage.everyone
        self._outside = suite.coverage.outside
        self._tests = self._everyone & ~self._outside
        self._sharing = Sharing(suite.code)
        self._callers = Callers(suite, self._sharing)
        self._objects = Objects(suite, self._sharing)
        self._taken: dict[tuple[_Step, Hashable], Contexts] = defaultdict(int)
        self._pending: dict[tuple[_Step, Hashable], Contexts] = {}
        self._cause = ""
        self.selected: Contexts = 0
        self.reached: list[Reached] = []

    # Where it starts

    def from_part(self, part: Part, cause: str) -> None:
        """A part of the recorded code is edited or gone."""
        self._follow(self._altered, part, cause)

    def from_hidden_work(self, part: Part) -> None:
        """A part does work that the record does not show."""
        self._follow(self._altered, part, part.label, among=self._tests)

    def from_names(self, symbols: Iterable[Symbol], cause: str) -> None:
        for symbol in symbols:
            self._follow(self._redefined, symbol, cause)

    def from_class(self, path: Path, classes: tuple[str, ...], cause: str) -> None:
        """What a class holds has changed."""
        for part in self._code.classes_behind(path, classes)[:1]:
            self._follow(self._rebound, part, cause)

    def from_import(self, path: Path, cause: str) -> None:
        self._follow(self._imported, path, cause)

    def from_fixture(self, part: Part, fixture: Fixture, cause: str) -> None:
        self._cause = cause
        self._reach_users(part, fixture, self._everyone)
        self._finish()

    def _follow(self, step: _Step, subject: Hashable, cause: str, among: Contexts = -1) -> None:
        self._cause = cause
        self._take(step, subject, self._everyone & among)
        self._finish()

    def _finish(self) -> None:
        while self._pending and self.selected | self._outside != self._everyone:
            # A step that is asked for several times meanwhile is taken once, for all contexts.
            for step, subject in list(self._pending):
                step(subject, self._pending.pop((step, subject)))

    def _take(self, step: _Step, subject: Hashable, contexts: Contexts) -> None:
        if new := contexts & ~self._taken[step, subject]:
            self._taken[step, subject] |= new
            self._pending[step, subject] = self._pending.get((step, subject), 0) | new

    def _select(self, contexts: Contexts, link: str) -> None:
        if new := contexts & ~self.selected & ~self._outside:
            self.selected |= new
            self.reached.append(Reached(new, link, self._cause))

    # Altered parts

    def _altered(self, part: Part, among: Contexts) -> None:
        if part.kind is not Kind.BODY:
            self._take(self._rebound, part, among)
            is_for_import = among & self._outside
            if is_for_import and runs_code(self._code.references(part), part):
                self._take(self._imported, part.path, self._everyone)
            return
        is_first_hand = among & self._outside
        entrants = self._suite.entrants(part) & (self._everyone if is_first_hand else among)
        is_test = bool(self._suite.cases_of(part))
        if self._suite.is_watched(part.path) or is_test:
            self._select(entrants, f"it enters {part.label}")
            self._take(self._ran if is_first_hand else self._used_result, part, entrants)
        else:
            self._take(self._rebound, part, among)
        if not entrants and self._sharing.cache_of(part) is Cache.EVERYONE:
            # Its decorator may be a compiler, which runs it without Python.
            self._keep(names_of_result(part), among)
        for store in self._code.stores(part):
            self._stored(part, store, entrants, self._everyone)

    def _rebound(self, part: Part, among: Contexts) -> None:
        """What the part defines is different."""
        label = part.label
        self._select(among & self._suite.loaders(part.path), f"it loads {label}")
        if part.is_script:
            return
        if cases := self._suite.cases_of(part):
            self._select(cases & among, f"it is defined by {label}")
            if part.function:
                return
        if fixture := fixture_of(part):
            self._reach_users(part, fixture, among)
            return
        if not PYTEST_VARIABLES.isdisjoint(part.names):
            self._select(self._suite.within_reach(part.path), f"pytest applies {label} to it")
        is_first_hand = among & self._outside
        for symbol in symbols_of(part) if is_first_hand else names_of_result(part):
            self._take(self._redefined, symbol, among)
        if part.kind is not Kind.BODY and (is_first_hand or part.kind is Kind.EFFECT):
            self._keep(side_effects_of(self._code, part), among)
        for other in self._defined_with(part):
            self._take(self._altered, other, among)

    def _defined_with(self, part: Part) -> list[Part]:
        """The parts that are different if this one is, though they do not name it."""
        if part.kind is Kind.CLASS:
            return self._code.methods_of(part) + self._class_around(part)
        if part.kind is Kind.SIGNATURE:
            bodies = self._code.module_at(part.path).bodies_named(part.qualified_name)
            return bodies + (self._class_around(part) if part.is_special_method else [])
        return self._class_around(part)

    def _class_around(self, part: Part) -> list[Part]:
        return self._code.classes_behind(part.path, part.classes)[:1] if part.classes else []

    # Names

    def _redefined(self, symbol: Symbol, among: Contexts) -> None:
        self._select(self._suite.doctests & among, "it is a doctest, and may read anything")
        for reader in self._code.readers(symbol):
            self._take(self._altered, reader, among)

    def _keep(self, symbols: Iterable[Symbol], among: Contexts) -> None:
        """Unlike a definition, a result comes too late to make an import fail."""
        for symbol in symbols:
            self._take(self._redefined, symbol, among & ~self._outside)

    # What ran differently

    def _ran(self, part: Part, contexts: Contexts) -> None:
        if self._serves_callers(part, contexts, self._everyone):
            self._take(self._returned, part, contexts)

    def _used_result(self, body: Part, contexts: Contexts) -> None:
        """It ran with a result that may differ. That is too faint to guess at its callers."""
        if self._serves_callers(body, contexts, self._everyone):
            self._take(self._may_have_run, body, contexts)

    def _served(self, body: Part, users: Contexts) -> None:
        """The function gives these tests a result that it has kept."""
        if self._suite.is_watched(body.path):
            contexts = users & self._suite.entrants(body)
            self._select(contexts, f"it enters {body.label}")
            self._take(self._may_have_run, body, contexts)
        else:
            self._take(self._rebound, body, users)

    def _returned(self, part: Part, contexts: Contexts) -> None:
        """Its callers are those that name it, and perhaps some that do not."""
        self._reach_named_callers(part, contexts, is_guess=False)
        naming = self._callers.naming(part)
        if naming.is_passed_around or part.name == "__call__":
            self._take(self._called_unnamed, None, contexts)
        if part.shares_line_with_signature or not self._suite.is_watched(part.path):
            contexts &= ~self._outside  # It is not known to have run there.
        unexplained = self._callers.unexplained(part, contexts)
        if part.is_special_method and not is_constructor(part) and part.name != "__call__":
            # On an object that was built for the occasion, it ran within a user of the class.
            older = self._objects.with_older_object(part, contexts)
            self._take(self._called_implicitly, None, older)
        if part.classes:  # A library may call a method, and so may `getattr`.
            self._take(self._called_unnamed, None, unexplained)
        elif unexplained & self._outside and not naming.is_passed_around:
            self._select(self._everyone, f"{part.label} runs before the tests")

    def _called_unnamed(self, _: None, contexts: Contexts) -> None:
        """Something ran that any call of an unknown function may have been."""
        for caller in self._callers.all_that_ran(contexts):
            if self._callers.may_call_anything(caller):
                self._guess(caller, contexts, self._code.calls_unknown)

    def _called_implicitly(self, _: None, contexts: Contexts) -> None:
        """Something ran that any operator or loop may have started."""
        for caller in self._callers.all_that_ran(contexts):
            may_call_anything = self._callers.may_call_anything(caller)
            self._guess(
                caller, contexts, _hands_objects_on if may_call_anything else _calls_library
            )

    def _guess(
        self, caller: Part, contexts: Contexts, may_call: Callable[[References], bool]
    ) -> None:
        """Nothing but the record speaks for this caller, so only its caches are followed."""
        contexts &= self._suite.entrants(caller)
        if not self._serves_callers(caller, contexts, self._everyone):
            return
        self._take(self._may_have_run, caller, contexts)
        for store, work in self._sharing.stores_with_work(caller).items():
            if may_call(work) and self._sharing.is_memo(caller, store):
                self._stored(caller, store, contexts, self._everyone)

    def _may_have_run(self, part: Part, contexts: Contexts) -> None:
        self._reach_named_callers(part, contexts, is_guess=True)

    def _reach_named_callers(self, body: Part, contexts: Contexts, *, is_guess: bool) -> None:
        users = self._everyone
        if is_guess and self._suite.is_watched(body.path):
            # Above a guess, a cache is taken to serve only tests that lack this part of its work.
            users &= ~self._suite.entrants(body)
        naming = self._callers.naming(body)
        for wrapper in naming.cache_wrappers:
            self._take(self._altered, wrapper, users & self._tests)
        for caller in naming.callers:
            there = contexts & self._suite.entrants(caller)
            if not there:
                continue
            if self._serves_callers(caller, there, users):
                self._take(self._may_have_run if is_guess else self._returned, caller, there)
            for store, work in self._sharing.stores_with_work(caller).items():
                if naming.is_in(work) and (not is_guess or self._sharing.is_memo(caller, store)):
                    self._stored(caller, store, there, users)

    def _serves_callers(self, part: Part, contexts: Contexts, users: Contexts) -> bool:
        """Reaches those who get the part's work without running it. Tells whether code calls it."""
        if part.kind is not Kind.BODY:
            self._take(self._imported, part.path, self._everyone)
            self._take(self._rebound, part, self._everyone)
            return False
        if fixture := fixture_of(part):
            if fixture.is_shared:
                self._take(self._fixture_ran, part, self._everyone)
            return False
        cache = self._sharing.cache_of(part)
        if cache is Cache.EVERYONE:
            self._keep(names_of_result(part), users)
            self._take(self._served, part, users & self._tests)
        elif cache is Cache.ITS_OBJECT:
            self._keep(names_of_result(part), users & self._objects.sharers(part, contexts))
        return not self._suite.cases_of(part)

    def _fixture_ran(self, part: Part, among: Contexts) -> None:
        if fixture := fixture_of(part):
            self._reach_users(part, fixture, among)

    def _stored(self, writer: Part, store: Store, contexts: Contexts, users: Contexts) -> None:
        is_memo = self._sharing.is_memo(writer, store)
        if not contexts or (self._suite.cases_of(writer) and not is_memo):
            return
        if store.is_to_argument:
            is_of_object = writer.classes and store.target.root == "self"
            if not (is_of_object and is_memo) or is_constructor(writer):
                return
            users &= self._objects.sharers(writer, contexts)
        if is_memo:
            self._take(self._served, writer, users & self._tests)
        elif self._suite.is_watched(writer.path):
            users &= ~self._suite.entrants(writer)  # They have done that work for themselves.
        for target in targets_of(self._code, writer, store):
            for reader in self._code.readers(target):
                if reader is not writer:
                    self._take(self._altered, reader, users & self._tests)

    def _reach_users(self, part: Part, fixture: Fixture, among: Contexts) -> None:
        among &= self._suite.within_reach(part.path)
        if fixture.is_automatic or fixture.name in self._suite.fixtures_for_all:
            self._select(among, f"pytest applies {part.label} to it")
        for requester in self._code.requesters(fixture.name):
            self._take(self._altered, requester, among)

    # Imports

    def _imported(self, path: Path, _: Contexts) -> None:
        suite = self._suite
        link = f"it imports {display_path(path)}"
        own_tests = suite.tests_under(path)
        self._select(own_tests | (suite.visitors(path) if suite.is_watched(path) else 0), link)
        importers = list(self._code.importers(path))
        loaders = suite.loaders(path) if suite.is_watched(path) else self._everyone
        for part in self._code.users_of_foreign(*_IMPORTS_BY_NAME):
            if suite.entrants(part) & loaders:
                importers.append(part)
        for part in importers:
            if part.kind is Kind.BODY:
                self._take(self._altered, part, self._everyone)
            elif part.kind is Kind.IMPORT or part.uses.has_call or "pytest_plugins" in part.names:
                self._take(self._imported, part.path, self._everyone)
            else:  # It only holds the module's name, for some other code to import.
                self._take(self._rebound, part, self._everyone)
        is_loaded_unasked = loaders & self._outside and not (own_tests or importers)
        if is_loaded_unasked and suite.is_watched(path) and not self._code.is_test_source(path):
            self._select(self._everyone, f"{display_path(path)} is loaded before the tests")


def _calls_library(work: References) -> bool:
    return work.has_inputs and bool(work.foreign)


def _hands_objects_on(work: References) -> bool:
    return work.calls_unknown or _calls_library(work)


def runs_code(references: References, statement: Part) -> bool:
    """Whether a statement is there for its effect, or calls the project's own functions."""
    if statement.is_script:
        return False
    is_assignment = statement.kind is Kind.ASSIGNMENT
    binds_nothing = is_assignment and not statement.names and bool(references.foreign)
    calls_own = is_assignment and any(symbol.path for symbol in references.called)
    return statement.kind is Kind.EFFECT or binds_nothing or calls_own
