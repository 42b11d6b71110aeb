"""One call of `parametrize`, or one fixture's `params`, as an axis."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unwaive.discovery.axes import Axis, Row, escape
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import (
    Class,
    EnumMember,
    Function,
    Mark,
    Module,
    Native,
    Opaque,
    Param,
    Runtime,
    Undecided,
    Unknown,
)

# pytest 9.2 replaces longer strings by their position; earlier versions print them.
_LONGEST_STABLE_STRING = 100
# Stands for the id of a value that pytest has no way to print.
_UNPRINTABLE = "\0"
_FIELD_BY_KEYWORD = {"argnames": "names", "argvalues": "values"}


@dataclass
class Parametrization:
    """The arguments of one call of `parametrize`, any of which may be unknown."""

    names: Any
    values: Any
    indirect: Any = False
    ids: Any = None
    scope: Any = None

    @classmethod
    def of(cls, mark: Mark) -> "Parametrization":
        """Reads a `parametrize` mark. Raises Undecided if its arguments do not fit."""
        keywords = {_FIELD_BY_KEYWORD.get(key, key): value for key, value in mark.kwargs.items()}
        call: Parametrization = ops.checked(cls, *mark.args, **keywords)
        return call

    def direct_names(self, runtime: Runtime) -> list[str]:
        """The arguments whose values go straight to the test, and not through a fixture."""
        names = argument_names(runtime, self.names)
        if isinstance(self.indirect, bool):
            return [] if self.indirect else names
        indirect = argument_names(runtime, self.indirect)
        return [name for name in names if name not in indirect]


def argument_names(runtime: Runtime, names: Any) -> list[str]:
    """The names in "a, b" or in ["a", "b"]."""
    if isinstance(names, str):
        words = names.split(",")
    else:
        words = ops.plain(runtime, ops.items_of(runtime, names))
    stripped = (str(word).strip() for word in words)
    return [word for word in stripped if word]


@dataclass
class IdMaker:
    """Gives parameter sets their ids, as pytest's class of the same name does."""

    runtime: Runtime
    escapes: bool = True
    # The hook, if any, that names values in pytest's place.
    naming_hook: str | None = None
    # What the first unknown piece of the axis in the making depends on.
    _reason: str = ""

    def axis(self, names: Any, values: Any, ids: Any) -> Axis:
        """The axis of `parametrize(names, values, ids=ids)`."""
        self._reason = ""
        rows = self.runtime.within_budget(lambda: self._rows(names, values, ids))
        if isinstance(rows, Unknown):
            return Axis.unknown(rows.reason)
        if not rows:
            return Axis.unknown("how this pytest version names an empty list")
        return Axis.of(rows, self._reason)

    def _rows(self, names: Any, values: Any, ids: Any) -> list[Row]:
        arguments = argument_names(self.runtime, names)
        # With a single name in a string, each value stands alone and not in a tuple.
        has_bare_values = isinstance(names, str) and len(arguments) == 1
        if has_bare_values and names.rstrip().endswith(","):
            raise Undecided("how this pytest version reads a trailing comma")
        # The order of a set is not known, which does no harm if no id depends on a position.
        any_order = ids is None and _is_set_of_atoms(values)
        parameter_sets = ops.items_of(self.runtime, values, any_order=any_order)
        id_function = ids if isinstance(ids, Function | Native) else None
        listed_ids = self._listed_ids(ids, len(parameter_sets))

        rows = []
        for index, parameter_set in enumerate(parameter_sets):
            listed_id = listed_ids[index] if listed_ids else None
            row = self._stated_row(parameter_set, listed_id)
            if row is None:
                set_values = _values_of(parameter_set, is_bare=has_bare_values)
                row = self._row_from_values(set_values, arguments, index, id_function)
            rows.append(row)
        return rows

    def _listed_ids(self, ids: Any, count: int) -> list[Any]:
        """An id for each of `count` parameter sets; or nothing, if `ids` lists none."""
        if ids is None or isinstance(ids, Function | Native):
            return []
        if isinstance(ids, Unknown):
            return [Unknown(ids.reason)] * count
        listed = list(ops.items_of(self.runtime, ids))
        if listed and len(listed) < count:
            raise Undecided("fewer ids than parameter sets")
        return listed

    def _stated_row(self, parameter_set: Any, listed_id: Any) -> Row | None:
        """The row of a parameter set that has an id of its own, or may have one."""
        if isinstance(parameter_set, Param) and parameter_set.id is not None:
            return (self._spell(parameter_set.id),)
        if _may_be_a_param(parameter_set):
            return (self._unknown_piece(parameter_set.reason),)
        if listed_id is not None:
            return (self._spell(listed_id),)
        return None

    def _row_from_values(
        self, set_values: Any, arguments: Sequence[str], index: int, id_function: Any
    ) -> Row:
        try:
            values = ops.items_of(self.runtime, set_values)
        except Undecided as error:
            return (self._unknown_piece(str(error)),)
        if len(values) != len(arguments):
            raise Undecided("a parameter set of the wrong length")
        return tuple(
            self._piece(value, id_function, fallback=f"{name}{index}")
            for name, value in zip(arguments, values, strict=True)
        )

    def _piece(self, value: Any, id_function: Any, fallback: str) -> str | None:
        """One value's part of an id: from the `ids` function, else a hook, else the value."""
        chosen = self.runtime.call(id_function, [value]) if id_function else None
        if chosen is not None:
            text = self._spell(chosen, _UNPRINTABLE)
            if text != _UNPRINTABLE:
                return text
        if self.naming_hook:
            return self._unknown_piece(self.naming_hook)
        if isinstance(value, str | bytes) and len(value) > _LONGEST_STABLE_STRING:
            return self._unknown_piece("how this pytest version names a long string")
        return self._spell(value, fallback)

    def _spell(self, value: Any, fallback: str | None = None) -> str | None:
        """How pytest prints the value: `fallback` if it does not, and None if that is not known."""
        match value:
            case str() if not self.escapes:
                return value
            case str() | bytes():
                return escape(value)
            case None | bool() | int() | float() | complex():
                return str(value)
            case EnumMember():
                return value.text
            case Opaque(may_be_renamed=False) | Native(may_be_renamed=False):
                return value.name or fallback
            case Class():
                return value.name
            case Function(attributes={"__name__": str(name)}):
                return name
            case Unknown():
                return self._unknown_piece(value.reason)
            case Function() | Module() | Native():
                return self._unknown_piece("the name of a function or module")
        return fallback

    def _unknown_piece(self, reason: str) -> str | None:
        """Notes why a piece is not known, and gives what stands for it in a row."""
        self._reason = self._reason or reason
        return None


def _is_set_of_atoms(values: Any) -> bool:
    return isinstance(values, set) and all(type(value) in (str, int) for value in values)


def _may_be_a_param(parameter_set: Any) -> bool:
    """Whether so little is known of it that it may be a `pytest.param` with an id of its own."""
    return isinstance(parameter_set, Unknown) and not isinstance(parameter_set, Opaque | EnumMember)


def _values_of(parameter_set: Any, *, is_bare: bool) -> Any:
    if isinstance(parameter_set, Param):
        return parameter_set.values
    return (parameter_set,) if is_bare else parameter_set
