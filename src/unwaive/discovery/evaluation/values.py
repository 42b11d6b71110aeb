"""What an expression can evaluate to.

Numbers, strings, tuples, lists, dicts and sets stand for themselves. Everything else is one of the classes here.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MAX_ITEMS = 50_000
ABSENT: Any = object()


class Undecided(Exception):
    """An operation needed a value that is not known. The expression around it becomes Unknown."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class OutOfBudget(Exception):
    """The whole statement is given up."""


class CallReason(str):
    """The reason "name()": the value comes from a call that was not followed.

    Being a reason, it is handed on to all that is derived from that value, such as `name().size`.
    """

    __slots__ = ()


@dataclass(eq=False, slots=True)
class Unknown:
    reason: str

    @property
    def comes_from_call(self) -> bool:
        return isinstance(self.reason, CallReason)


# It depends on how pytest imports the file, but it is never "__main__".
MODULE_NAME = Unknown("__name__")


@dataclass(eq=False, slots=True)
class External(Unknown):
    """Something imported from outside the project. `reason` is its dotted name."""


@dataclass(eq=False, slots=True)
class Opaque(Unknown):
    """An object that is no string, number or enum, and whose `__name__` is known, or known to be absent."""

    name: str | None = None
    text: str | None = None  # its `str()`
    may_be_renamed: bool = False


@dataclass(eq=False, slots=True)
class EnumMember(Unknown):
    """`reason` is its `str()`."""

    name: str = ""
    value: Any = None


@dataclass(eq=False, slots=True)
class Lazy:
    """Evaluated when first needed, so that an import that no id depends on is never followed."""

    compute: Callable[[], Any] | None
    value: Any = None
    # For an import: gives the text of the module that it names, which is cheaper to search than to evaluate.
    origin: Callable[[], bytes] | None = None

    def force(self) -> Any:
        if compute := self.compute:
            self.compute, self.value = None, Unknown("a circular definition")
            self.value = compute()
        return self.value


@dataclass(eq=False, slots=True)
class Stream:
    """An iterator: its items are there only for the first reader."""

    items: list[Any] | None


@dataclass(eq=False, slots=True)
class View:
    """The `keys`, `values` or `items` of a dict, which follow its later changes."""

    owner: dict[Any, Any]
    part: str


@dataclass(eq=False, slots=True)
class Native:
    """A built-in or library function that is modelled here."""

    name: str | None
    run: Callable[..., Any]
    kind: type | None = None  # for `isinstance`
    may_be_renamed: bool = False


@dataclass(eq=False, slots=True)
class Model:
    """An object of pytest's of which some attributes are modelled."""

    attributes: dict[str, Any]
    doubt: str | None = None


@dataclass(eq=False, slots=True)
class Mark:
    name: str
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    uses: int = 0


@dataclass(eq=False, slots=True)
class Param:
    values: tuple[Any, ...]
    id: Any = None
    marks: Any = ()


@dataclass(eq=False, slots=True)
class Scope:
    runtime: "Runtime"
    parent: "Scope | None" = None
    is_function: bool = False
    names: dict[str, Any] = field(default_factory=dict)
    outer: dict[str, "Scope"] = field(default_factory=dict)  # by `global` and `nonlocal`
    yielded: list[Any] | None = None
    open: str | None = None  # why it may hold names that are not listed
    doubt: str | None = None  # why nothing about it is sure
    hidden_fixtures: str | None = None
    # Unknown decorators may add names that begin with the one that they decorate.
    prefixes: dict[str, str] = field(default_factory=dict)

    @property
    def module(self) -> "Module":
        scope = self
        while scope.parent:
            scope = scope.parent
        assert isinstance(scope, Module)
        return scope

    def own(self, name: str) -> Any:
        value = self.names.get(name, ABSENT)
        return value.force() if type(value) is Lazy else value

    def bind(self, name: str, value: Any) -> None:
        self.outer.get(name, self).store(name, value)

    def store(self, name: str, value: Any) -> None:
        self.names[name] = value

    def lookup(self, name: str) -> Any:
        scope: Scope | None = self.outer.get(name, self)
        while scope:
            if (value := scope.own(name)) is not ABSENT:
                return value
            scope = scope.parent
        if name in self.runtime.builtins and not (
            self.module.foreign_star and name in _OFTEN_REDEFINED
        ):
            return self.runtime.builtins[name]
        return Unknown(name)

    def where(self, node: ast.AST) -> str:
        return f"{self.module.path.name}:{getattr(node, 'lineno', 1)}"


_OFTEN_REDEFINED = {
    "abs",
    "all",
    "any",
    "bool",
    "filter",
    "map",
    "max",
    "min",
    "pow",
    "round",
    "sum",
}


@dataclass(eq=False, slots=True)
class Module(Scope):
    path: Path = Path()
    source: str = ""
    is_library: bool = False  # as opposed to test code
    is_package: bool = False
    foreign_star: bool = False
    # Each `from m import *`, with the names that were bound before it.
    stars: list[tuple[Lazy, set[str]]] = field(default_factory=list)
    _searching: set[str] = field(default_factory=set)

    def store(self, name: str, value: Any) -> None:
        self.names[name] = value
        for _, earlier in self.stars:
            earlier.discard(name)

    def own(self, name: str) -> Any:
        if self.stars and name not in self._searching:
            self._searching.add(name)
            try:
                for star, earlier in reversed(self.stars):
                    if name in self.names and name not in earlier:
                        break
                    if (value := _exported(star.force(), name)) is not ABSENT:
                        return value
            finally:
                self._searching.discard(name)
        return Scope.own(self, name)

    def with_stars(self) -> list[Scope]:
        """This module, and the test code that it imports with a star, however indirectly."""
        found = [self]
        for module in found:
            starred = [] if module.is_library else [star.force() for star, _ in module.stars]
            found += [
                other for other in starred if isinstance(other, Module) and other not in found
            ]
        return list(found)


def _exported(module: Any, name: str) -> Any:
    if not isinstance(module, Module) or name.startswith("__"):
        return ABSENT
    listed = Scope.own(module, "__all__")
    if listed is ABSENT:
        return ABSENT if name.startswith("_") else module.own(name)
    if isinstance(listed, list | tuple) and not module.runtime.is_spoiled(listed):
        return module.own(name) if name in listed else ABSENT
    return ABSENT if module.own(name) is ABSENT else Unknown(f"`__all__` in {module.path.name}")


@dataclass(eq=False, slots=True)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Any]
    attributes: dict[str, Any]
    signature: "Function | None" = None  # whose arguments pytest sees, if not its own
    supplied: frozenset[str] = frozenset()  # arguments that a decorator fills in
    binding: str = "instance"  # or "static" or "class"
    doubt: str | None = None


@dataclass(eq=False, slots=True)
class Class:
    name: str
    body: Scope
    # In method resolution order, without the class itself. A base that is not a Class is External or Unknown.
    ancestors: list[Any]

    def lineage(self) -> list["Class"]:
        return [self, *(base for base in self.ancestors if isinstance(base, Class))]

    def find(self, name: str) -> Any:
        for base in (self, *self.ancestors):
            if isinstance(base, Class):
                if (value := base.body.own(name)) is not ABSENT:
                    return value
            elif not is_plain_base(base):
                return Unknown(f"the base class {base.reason} of {self.name}")
        return ABSENT

    def derives_from(self, *names: str) -> bool:
        return any(isinstance(base, External) and base.reason in names for base in self.ancestors)


TEST_CASES = ("unittest.TestCase", "unittest.case.TestCase", "unittest.IsolatedAsyncioTestCase")


def is_plain_base(base: Unknown) -> bool:
    """Whether it is known to bring no tests, marks or fixtures."""
    return isinstance(base, External) and base.reason in (
        *TEST_CASES,
        "abc.ABC",
        "typing.Generic",
        "enum.Enum",
    )


@dataclass(eq=False, slots=True)
class Fixture:
    function: Any
    options: Mapping[str, Any]


class Runtime(ABC):
    """The state that one evaluation shares."""

    builtins: Mapping[str, Any]

    def __init__(self) -> None:
        self.steps = 0
        self.importing: list[Module] = []
        # Containers that some Unknown may be: changing that Unknown would change them.
        self.leaked: list[Any] = []
        # Both by identity, and holding the container so that its id stays its own.
        self._spoiled: dict[int, tuple[Any, str]] = {}
        self._shared: dict[int, Any] = {}

    @abstractmethod
    def call(
        self, callee: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any: ...

    @abstractmethod
    def import_module(self, name: str, level: int, importer: Module) -> Any: ...

    @abstractmethod
    def text_of(self, name: str, level: int, importer: Module) -> bytes: ...

    @abstractmethod
    def member_of(self, module: Module, name: str) -> Any:
        """An attribute of a module, or else its submodule."""

    @abstractmethod
    def external(self, name: str) -> Any: ...

    @abstractmethod
    def within_budget(self, compute: Callable[[], Any]) -> Any:
        """Gives `compute` steps of its own. The result is Unknown if they do not suffice."""

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfBudget

    def is_spoiled(self, container: Any) -> str | None:
        found = self._spoiled.get(id(container))
        return found and found[1]

    def spoil_container(self, container: Any, reason: str) -> None:
        self._spoiled.setdefault(id(container), (container, reason))

    def share(self, container: Any) -> None:
        self._shared[id(container)] = container

    def before_changing(self, container: Any) -> None:
        if id(container) in self._shared:
            # What other files see then depends on the order in which pytest imports them.
            self.spoil_container(container, "a value that one module changes in another")
        if reason := self.is_spoiled(container):
            raise Undecided(reason)
