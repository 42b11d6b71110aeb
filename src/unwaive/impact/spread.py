"""Follows a change through the code to the recorded tests that it can reach.

The argument is that a test which ran nothing that has changed, and used nothing that changed code
made, runs now just as it did. So a change spreads in four ways, each a step below:

- A part that is *altered*, or reads what is, runs differently for those who ran it.
- What *ran* differently may have done so for a caller that keeps the result for others.
- A name that is *redefined*, or under which a result is *kept*, alters its readers.
- An *import* that runs differently may fail, or leave anything behind, for all who import it.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from unwaive.impact.callers import Callers
from unwaive.impact.parts import Kind, Part
from unwaive.impact.references import References, Symbol
from unwaive.impact.roles import PYTEST_VARIABLES, Fixture, fixture_of
from unwaive.impact.sharing import Cache, Sharing, side_effects_of, symbols_of, targets_of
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
        self._callers = Callers(suite)
        self._sharing = Sharing(suite)
        self._taken: dict[tuple[_Step, Hashable], Contexts] = defaultdict(int)
        self._pending: deque[tuple[_Step, Any, Contexts]] = deque()
        self._cause = ""
        self.selected: Contexts = 0
        self.reached: list[Reached] = []

    # Where it starts

    def from_part(self, part: Part, cause: str) -> None:
        """A part of the recorded code is edited or gone."""
        self._follow(self._altered, part, cause)

    def from_hidden_work(self, part: Part) -> None:
        """A part does work that the record does not show."""
        step = self._altered if part.kind is Kind.BODY else self._rebound
        self._follow(step, part, label_of(part))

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

    def _follow(self, step: _Step, subject: Hashable, cause: str) -> None:
        self._cause = cause
        self._take(step, subject, self._everyone)
        self._finish()

    def _finish(self) -> None:
        while self._pending and self.selected | self._outside != self._everyone:
            step, subject, contexts = self._pending.popleft()
            step(subject, contexts)

    def _take(self, step: _Step, subject: Hashable, contexts: Contexts) -> None:
        if new := contexts & ~self._taken[step, subject]:
            self._taken[step, subject] |= new
            self._pending.append((step, subject, new))

    def _select(self, contexts: Contexts, link: str) -> None:
        if new := contexts & ~self.selected & ~self._outside:
            self.selected |= new
            self.reached.append(Reached(new, link, self._cause))

    # Altered parts

    def _altered(self, part: Part, among: Contexts) -> None:
        if part.kind is not Kind.BODY:
            self._take(self._rebound, part, among)
            if runs_code(self._code.references(part), part):
                self._take(self._imported, part.path, self._everyone)
            return
        entrants = self._suite.entrants(part) & among
        is_test = bool(self._suite.cases_of(part))
        if self._suite.is_watched(part.path) or is_test:
            self._select(entrants, f"it enters {label_of(part)}")
            self._take(self._ran, part, entrants)
        else:
            self._take(self._rebound, part, among)
        if not entrants and self._sharing.cache_of(part) is Cache.EVERYONE:
            # Its decorator may be a compiler, which runs it without Python.
            self._keep(symbols_of(part), among)
        for store in self._code.stores(part):
            self._stored(part, store, entrants)

    def _rebound(self, part: Part, among: Contexts) -> None:
        """What the part defines is different."""
        label = label_of(part)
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
        for symbol in symbols_of(part):
            self._take(self._redefined, symbol, among)
        if part.kind is not Kind.BODY:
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

    def _kept(self, symbol: Symbol, among: Contexts) -> None:
        """Unlike a definition, a result comes too late to make an import fail."""
        self._select(self._suite.doctests & among, "it is a doctest, and may read anything")
        for reader in self._code.readers(symbol):
            self._take(self._altered if reader.kind is Kind.BODY else self._rebound, reader, among)

    def _keep(self, symbols: Iterable[Symbol], among: Contexts) -> None:
        for symbol in symbols:
            self._take(self._kept, symbol, among & ~self._outside)

    # What ran differently

    def _ran(self, part: Part, contexts: Contexts) -> None:
        if part.kind is not Kind.BODY:
            self._take(self._imported, part.path, self._everyone)
            self._take(self._rebound, part, self._everyone)
        elif fixture := fixture_of(part):
            if fixture.is_shared:
                self._reach_users(part, fixture, self._everyone)
        elif not self._suite.cases_of(part):
            self._share_result(part)
            self._reach_callers(part, contexts)

    def _share_result(self, body: Part) -> None:
        cache = self._sharing.cache_of(body)
        if cache is Cache.EVERYONE:
            self._keep(symbols_of(body), self._everyone)
            self._take(self._altered, body, self._everyone & ~self._outside)
        elif cache is Cache.ITS_OBJECT:
            self._keep(symbols_of(body), self._sharing.borrowers(body))

    def _reach_callers(self, body: Part, contexts: Contexts) -> None:
        naming = self._callers.naming(body)
        for caller in naming.callers:
            self._called(caller, contexts, lambda work: not naming.symbols.isdisjoint(work.symbols))
            if self._sharing.wraps_in_cache(caller) and naming.is_passed_around:
                self._take(self._altered, caller, self._everyone & ~self._outside)
        if naming.is_passed_around:
            self._take(self._called_unnamed, None, contexts)
        if body.shares_line_with_signature or not self._suite.is_watched(body.path):
            contexts &= ~self._outside  # It is not known to have run there.
        unexplained = self._callers.unexplained(body, contexts)
        if body.is_special_method and not is_constructor(body):
            self._take(self._called_implicitly, None, contexts)
        elif body.classes:  # A library may call a method, and so may `getattr`.
            self._take(self._called_unnamed, None, unexplained)
        if unexplained & self._outside and not (naming.is_passed_around or body.classes):
            self._select(self._everyone, f"{label_of(body)} runs before the tests")

    def _called_unnamed(self, _: None, contexts: Contexts) -> None:
        """Something ran that any call of an unknown function may have been."""
        for caller in self._callers.all_that_ran(contexts):
            if self._code.calls_unknown(self._code.references(caller)):
                self._called(caller, contexts, self._code.calls_unknown)

    def _called_implicitly(self, _: None, contexts: Contexts) -> None:
        """Something ran that any operator or loop may have started."""
        for caller in self._callers.all_that_ran(contexts):
            self._called(caller, contexts, lambda work: bool(work.called or work.calls_unknown))

    def _called(
        self, caller: Part, contexts: Contexts, is_part_of: Callable[[References], bool]
    ) -> None:
        """`is_part_of` tells whether the call may be part of some work that the caller stores."""
        contexts &= self._suite.entrants(caller)
        if not contexts:
            return
        self._take(self._ran, caller, contexts)
        stores = self._code.stores(caller)
        for store, work in zip(stores, self._sharing.sources_of(caller), strict=True):
            if is_part_of(work):
                self._stored(caller, store, contexts)

    def _stored(self, writer: Part, store: Store, contexts: Contexts) -> None:
        if not contexts or (is_constructor(writer) and store.is_to_argument):
            return
        users = self._everyone
        if store.is_to_argument:
            if not (writer.classes and store.target.root == "self"):
                return
            users = self._sharing.borrowers(writer)
        self._keep(targets_of(self._code, writer, store), users)
        self._take(self._altered, writer, users & ~self._outside)

    def _reach_users(self, part: Part, fixture: Fixture, among: Contexts) -> None:
        among &= self._suite.within_reach(part.path)
        if fixture.is_automatic or fixture.name in self._suite.fixtures_for_all:
            self._select(among, f"pytest applies {label_of(part)} to it")
        for requester in self._code.requesters(fixture.name):
            is_body = requester.kind is Kind.BODY
            self._take(self._altered if is_body else self._rebound, requester, among)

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


def runs_code(references: References, statement: Part) -> bool:
    """Whether a statement is there for its effect, or calls the project's own functions."""
    if statement.is_script:
        return False
    is_assignment = statement.kind is Kind.ASSIGNMENT
    binds_nothing = is_assignment and not statement.names and bool(references.foreign)
    calls_own = is_assignment and any(symbol.path for symbol in references.called)
    return statement.kind is Kind.EFFECT or binds_nothing or calls_own


def label_of(part: Part) -> str:
    """Such as `Cart.total in shop.py`."""
    file = display_path(part.path)
    return f"{part.qualified_name} in {file}" if part.qualified_name else file
