"""One call of `parametrize`, or one fixture's `params`, as an axis. It follows pytest's `IdMaker`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unwaive.discovery.axes import Axis, Row, escaped
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import (
    Class,
    EnumMember,
    Function,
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
_UNPRINTABLE = "\0"


def argument_names(runtime: Runtime, names: Any) -> list[str]:
    words = (
        names.split(",")
        if isinstance(names, str)
        else ops.plain(runtime, ops.items_of(runtime, names))
    )
    return [str(word).strip() for word in words if str(word).strip()]


@dataclass
class IdMaker:
    runtime: Runtime
    escapes: bool = True
    # Why ids that pytest makes up from values cannot be known, if so.
    custom_ids: str | None = None
    _reason: str = ""

    def axis(self, names: Any, values: Any, ids: Any) -> Axis:
        self._reason = ""
        rows = self.runtime.within_budget(lambda: self._rows(names, values, ids))
        if isinstance(rows, Unknown):
            return Axis.open(rows.reason)
        return (
            Axis.of(rows, self._reason)
            if rows
            else Axis.open("how this pytest version names an empty list")
        )

    def _rows(self, names: Any, values: Any, ids: Any) -> list[Row]:
        runtime = self.runtime
        arguments = argument_names(runtime, names)
        is_single = isinstance(names, str) and len(arguments) == 1
        if is_single and names.rstrip().endswith(","):
            raise Undecided("how this pytest version reads a trailing comma")
        is_set_of_atoms = (
            isinstance(values, set) and ids is None and all(type(v) in (str, int) for v in values)
        )
        cases = ops.items_of(runtime, values, any_order=is_set_of_atoms)
        is_function = isinstance(ids, Function | Native)
        given = [] if is_function or ids is None else self._listed_ids(ids, len(cases))
        rows: list[Row] = []
        for index, case in enumerate(cases):
            is_param = isinstance(case, Param)
            if is_param and case.id is not None:
                rows.append((self._of_value(case.id, None),))
            elif isinstance(case, Unknown) and not isinstance(case, Opaque | EnumMember):
                rows.append(
                    (self._unknown(case.reason),)
                )  # It may be a `pytest.param` with an id of its own.
            elif given and given[index] is not None:
                rows.append((self._of_value(given[index], None),))
            else:
                row = case.values if is_param else (case,) if is_single else case
                rows.append(self._generated(row, arguments, index, ids if is_function else None))
        return rows

    def _listed_ids(self, ids: Any, length: int) -> list[Any]:
        listed = [ids] * length if isinstance(ids, Unknown) else ops.items_of(self.runtime, ids)
        if listed and len(listed) < length:
            raise Undecided("fewer ids than parameter sets")
        return [Unknown(item.reason) if isinstance(ids, Unknown) else item for item in listed]

    def _generated(self, row: Any, arguments: Sequence[str], index: int, function: Any) -> Row:
        try:
            values = ops.items_of(self.runtime, row)
        except Undecided as error:
            return (self._unknown(str(error)),)
        if len(values) != len(arguments):
            raise Undecided("a parameter set of the wrong length")
        return tuple(
            self._piece(value, f"{name}{index}", function)
            for name, value in zip(arguments, values, strict=True)
        )

    def _piece(self, value: Any, positional: str, function: Any) -> str | None:
        chosen = self.runtime.call(function, [value]) if function else None
        if chosen is not None and (text := self._of_value(chosen, _UNPRINTABLE)) != _UNPRINTABLE:
            return text
        if self.custom_ids:
            return self._unknown(self.custom_ids)
        if isinstance(value, str | bytes) and len(value) > _LONGEST_STABLE_STRING:
            return self._unknown("how this pytest version names a long string")
        return self._of_value(value, positional)

    def _of_value(self, value: Any, otherwise: str | None) -> str | None:
        match value:
            case str() if not self.escapes:
                return value
            case str() | bytes():
                return escaped(value)
            case None | bool() | int() | float() | complex():
                return str(value)
            case EnumMember():
                return value.reason
            case Opaque(may_be_renamed=False) | Native(may_be_renamed=False):
                return value.name or otherwise
            case Class():
                return value.name
            case Function() if isinstance(name := value.attributes["__name__"], str):
                return name
            case Unknown():
                return self._unknown(value.reason)
            case Function() | Module() | Native():
                return self._unknown("the name of a function or module")
        return otherwise

    def _unknown(self, reason: str) -> str | None:
        self._reason = self._reason or reason
        return None
