"""Namespaces: those of modules, class bodies and running functions."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from unwaive.discovery.evaluation.runtime import Reads, Runtime
from unwaive.discovery.evaluation.unknowns import ABSENT, Unknown
from unwaive.discovery.state.variables import Variable

# Why nothing that is recorded about an object can be trusted, because code that was not followed
# may have changed it in any way; None while it can. A field called `doubt` means this and no more.
Doubt = str | None

# Built-ins that a star import such as `from numpy import *` is likely to replace.
_OFTEN_REDEFINED = frozenset("abs all any bool filter map max min pow round sum".split())


@dataclass(eq=False, slots=True)
class Lazy:
    """A value that is evaluated when first needed.

    An import that no id depends on is therefore never followed.
    """

    compute: Callable[[], Any] | None
    value: Any = None
    # Only an import has one. It gives the text of the module that the import names, which is
    # cheaper to search than to evaluate.
    origin: Callable[[], bytes] | None = None

    def force(self) -> Any:
        compute = self.compute
        if compute:
            self.compute = None
            # This is what `compute` sees if it comes back here.
            self.value = Unknown("a circular definition")
            self.value = compute()
        return self.value


@dataclass(eq=False, slots=True)
class Scope:
    """A namespace, and the reasons why it may differ from what `names` shows."""

    runtime: Runtime
    parent: "Scope | None" = None
    is_function: bool = False
    names: dict[str, Any] = field(default_factory=dict)
    # Where the names live that are declared `global` or `nonlocal`.
    outer: dict[str, "Scope"] = field(default_factory=dict)
    # What a generator has yielded so far. None if that is not known, or this is no generator.
    yielded: list[Any] | None = None
    # Why it may hold names that are not listed.
    open: str | None = None
    # Why it may hold fixtures that are not recognised as such.
    hidden_fixtures: str | None = None
    # Unknown decorators may add names that begin with the one that they decorate: why, by prefix.
    prefixes: dict[str, str] = field(default_factory=dict)
    doubt: Doubt = None
    class_name: str = ""  # if it is the body of a class
    # By name: what the statement read that bound it.
    origins: dict[str, Reads] = field(default_factory=dict)
    # What those statements read that may have done more than bind a name, such as a loop.
    influences: Reads = field(default_factory=dict)

    @property
    def module(self) -> "Module":
        scope = self
        while scope.parent:
            scope = scope.parent
        assert isinstance(scope, Module)
        return scope

    def own(self, name: str) -> Any:
        """The value of a name in this very scope, or ABSENT."""
        value = self.names.get(name, ABSENT)
        if self.is_function:
            return value.force() if type(value) is Lazy else value
        runtime = self.runtime
        if type(value) is Lazy:
            if value.compute:
                self.origins[name] = {}
                runtime.noting_reads(self.origins[name], value.force)
            value = value.value
        if runtime.changing and (reason := runtime.changing.get(self.variable(name))):
            return Unknown(reason)
        runtime.reads[self, name] = value
        return value

    def variable(self, name: str) -> Variable:
        return Variable(self.module.path, self.class_name, name)

    def lookup(self, name: str) -> Any:
        """The value of a name as code in this scope sees it; Unknown if nothing defines it."""
        scope: Scope | None = self.outer.get(name, self)
        while scope:
            value = scope.own(name)
            if value is not ABSENT:
                return value
            scope = scope.parent
        if name in _OFTEN_REDEFINED and self.module.foreign_star:
            return Unknown(name)
        return self.runtime.builtins.get(name) or Unknown(name)

    def bind(self, name: str, value: Any) -> None:
        """Assigns to a name as code in this scope does, heeding `global` and `nonlocal`."""
        self.outer.get(name, self).store(name, value)

    def store(self, name: str, value: Any) -> None:
        """Sets a name in this very scope."""
        self.names[name] = value
        if not self.is_function:
            self.origins[name] = self.runtime.reads

    def is_import(self, name: str) -> bool:
        """Whether an import bound the name here. The import is not followed."""
        value = self.names.get(name)
        return type(value) is Lazy and value.origin is not None

    def for_nested_code(self) -> "Scope":
        """The scope that functions and classes defined here can see: never a class's."""
        scope = self
        while scope.parent and not scope.is_function:
            scope = scope.parent
        return scope

    def outer_owner(self, name: str) -> "Scope":
        """The nearest function around this scope that binds the name, or else the module."""
        outer = self.parent
        while outer and outer.is_function and name not in outer.names:
            outer = outer.parent
        return outer or self

    def where(self, node: ast.AST) -> str:
        """The file and line of a node, for use in a reason."""
        line = getattr(node, "lineno", 1)
        return f"{self.module.path.name}:{line}"


class StarImport(NamedTuple):
    """One `from source import *`."""

    source: Lazy
    # The names that were last bound before it, and that it may therefore have replaced.
    earlier_names: set[str]


@dataclass(eq=False, slots=True)
class Module(Scope):
    """The namespace of one file. Its star imports are searched only when a name is asked for."""

    path: Path = Path()
    source: str = ""
    is_library: bool = False  # as opposed to test code
    is_package: bool = False
    foreign_star: bool = False  # whether a star import brought names that are not known
    stars: list[StarImport] = field(default_factory=list)
    # The names that are being looked for in `stars`, which may lead back to this module.
    _searching: set[str] = field(default_factory=set)

    def store(self, name: str, value: Any) -> None:
        Scope.store(self, name, value)
        for star in self.stars:
            star.earlier_names.discard(name)

    def own(self, name: str) -> Any:
        if self.stars and name not in self._searching:
            self._searching.add(name)
            try:
                for star in reversed(self.stars):
                    if name in self.names and name not in star.earlier_names:
                        break
                    value = _export_of(star.source.force(), name)
                    if value is not ABSENT:
                        return value
            finally:
                self._searching.discard(name)
        return Scope.own(self, name)

    def with_stars(self) -> list[Scope]:
        """This module, and the test code that it imports with a star, however indirectly."""
        modules = [self]
        for module in modules:  # The list grows on the way.
            if module.is_library:
                continue
            sources = [star.source.force() for star in module.stars]
            modules += [
                source for source in sources if isinstance(source, Module) and source not in modules
            ]
        return list(modules)


def _export_of(module: Any, name: str) -> Any:
    """What `from module import *` binds to the name, or ABSENT."""
    if not isinstance(module, Module) or name.startswith("__"):
        return ABSENT
    # Nearly every module has this name, so a search for changes to it would always find one.
    public_names = module.runtime.noting_reads({}, Scope.own, module, "__all__")
    if public_names is ABSENT:
        return ABSENT if name.startswith("_") else module.own(name)
    if isinstance(public_names, list | tuple) and not module.runtime.is_spoiled(public_names):
        return module.own(name) if name in public_names else ABSENT
    if module.own(name) is ABSENT:
        return ABSENT
    return Unknown(f"`__all__` in {module.path.name}")
