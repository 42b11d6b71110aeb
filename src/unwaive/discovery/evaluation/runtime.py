"""What every part of the interpreter may ask of the whole."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from unwaive.discovery.evaluation.unknowns import OutOfBudget, Undecided
from unwaive.discovery.state.variables import Variable

if TYPE_CHECKING:
    from unwaive.discovery.evaluation.scopes import Module, Scope

# The names that some code looked up in modules and classes, with the values that it got.
Reads = dict[tuple["Scope", str], Any]


class Runtime(ABC):
    """The state that one evaluation shares.

    Lists, dicts and sets have no room for a flag, so what is known about them is kept here. One is
    *spoiled* when code that was not followed may have changed it, and *shared* once the module
    that made it has been imported by another.
    """

    builtins: Mapping[str, Any]

    def __init__(self, changing: Mapping[Variable, str]) -> None:
        # The variables that are unknown whatever they are bound to, each with the reason.
        self.changing = changing
        self.reads: Reads = {}  # of the statement that is running, or the answer in the making
        self.changes = 0  # how many were made to containers and attributes
        self.steps = 0  # that are left of the current budget
        self.importing: list[Module] = []  # whose bodies are running, innermost last
        # Containers that some Unknown may be: changing that Unknown would change them.
        self.leaked: list[Any] = []
        # These go by `id()`, and hold the container so that its id stays its own.
        self._spoiled: dict[int, Any] = {}
        self._shared: dict[int, Any] = {}
        self._why_spoiled: dict[int, str] = {}

    @abstractmethod
    def call(
        self, callee: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        """Calls any value. The result is Unknown if the call cannot be followed."""

    @abstractmethod
    def import_module(self, name: str, level: int, importer: "Module") -> Any:
        """What an import names. `level` is the number of dots before the name."""

    @abstractmethod
    def text_of(self, name: str, level: int, importer: "Module") -> bytes:
        """The source of the module that an import names; empty if it is not the project's."""

    @abstractmethod
    def member_of(self, module: "Module", name: str) -> Any:
        """An attribute of a module, or else its submodule."""

    @abstractmethod
    def external(self, name: str) -> Any:
        """What a dotted name from outside the project stands for."""

    @abstractmethod
    def within_budget(self, compute: Callable[[], Any]) -> Any:
        """Runs `compute` with steps of its own. The result is Unknown if it is given up."""

    def noting_reads(self, reads: Reads, compute: Callable[..., Any], *args: Any) -> Any:
        """Calls `compute`. What that looks up goes into `reads`, and not into the caller's."""
        outer_reads = self.reads
        self.reads = reads
        try:
            return compute(*args)
        finally:
            self.reads = outer_reads

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfBudget

    def is_spoiled(self, container: Any) -> str | None:
        """The reason why the container's contents are not known; None if they are."""
        return self._why_spoiled.get(id(container))

    def spoil_container(self, container: Any, reason: str) -> None:
        """Notes that the container's contents are no longer known. The first reason is kept."""
        identity = id(container)
        if identity not in self._spoiled:
            self._spoiled[identity] = container
            self._why_spoiled[identity] = reason

    def share(self, container: Any) -> None:
        self._shared[id(container)] = container

    def before_changing(self, container: Any) -> None:
        """Raises Undecided unless a change to the container can be followed."""
        self.changes += 1
        if id(container) in self._shared:
            # What other files see then depends on the order in which pytest imports them.
            self.spoil_container(container, "a value that one module changes in another")
        if reason := self.is_spoiled(container):
            raise Undecided(reason)
