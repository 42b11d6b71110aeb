"""What is known about names from outside the project: pytest's own, and a few from libraries."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from unwaive.discovery.evaluation import common_parameters, decorators, iterators
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import (
    ABSENT,
    Class,
    External,
    Fixture,
    Function,
    Mark,
    Native,
    Opaque,
    Param,
    Runtime,
    Stream,
    Undecided,
    Unknown,
)

# Besides `parametrize`, the marks that popular plugins answer with more cases.
MULTIPLYING_MARKS = frozenset(["repeat", "anyio", "trio", "cases", "datafiles", "parametrize_plus"])


def lookup(dotted_name: str) -> Any:
    """The model of an outside name, or else an External."""
    owner, _, name = dotted_name.rpartition(".")
    if owner == "pytest.mark":
        return Mark(name)
    # `patch` has attributes of its own, so it stays External; `callable_for` gives the function.
    if dotted_name in _MODELS and not dotted_name.endswith("mock.patch"):
        return _MODELS[dotted_name]
    return External(dotted_name)


def callable_for(external: External) -> Any:
    """The model to run when an External is called; None if there is none."""
    return _MODELS.get(external.dotted_name)


def marks_of(runtime: Runtime, value: Any) -> list[Any]:
    """The items of a `pytestmark`, which may be one mark, a list of them, or ABSENT."""
    if value is ABSENT:
        return []
    if not isinstance(value, list):
        return [value]
    if reason := runtime.is_spoiled(value):
        return [Unknown(reason)]
    return list(value)


def call_mark(runtime: Runtime, mark: Mark, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Calls a mark: that decorates a lone function or class, and otherwise adds arguments."""
    if len(args) == 1 and not kwargs:
        target = args[0]
        if _is_markable(target):
            names = target.body.names if isinstance(target, Class) else target.attributes
            earlier_marks = marks_of(runtime, names.get("pytestmark", ABSENT))
            names["pytestmark"] = [*earlier_marks, mark]
            mark.uses += 1
            return target
        # A mark that already has its arguments is taken to be decorating.
        if isinstance(target, Unknown | Fixture) and (mark.args or mark.kwargs):
            return target
    return Mark(mark.name, (*mark.args, *args), {**mark.kwargs, **kwargs})


def _is_markable(value: Any) -> bool:
    if isinstance(value, Function):
        return bool(value.attributes["__name__"] != "<lambda>")
    return isinstance(value, Class)


def _fixture(runtime: Runtime, function: Any = None, **options: Any) -> Fixture | Native:
    for name in ("params", "ids"):
        # pytest copies these at once.
        if isinstance(options.get(name), list | Stream):
            try:
                options[name] = tuple(ops.items_of(runtime, options[name]))
            except Undecided as error:
                options[name] = Unknown(error.reason)
    if function:
        return Fixture(function, options)
    return Native(None, lambda _, target: Fixture(target, options))


def _param(_: Runtime, *values: Any, id: Any = None, marks: Any = ()) -> Param:
    return Param(values, id=id, marks=marks)


def _parameter_set(_: Runtime, values: Any, marks: Any, id: Any) -> Param:
    return Param(values, id=id, marks=marks)


def _import_or_skip(runtime: Runtime, name: Any, *_: Any, **__: Any) -> Any:
    return runtime.external(ops.to_text(runtime, name))


def _partial(_: Runtime, function: Any, *first_args: Any, **first_kwargs: Any) -> Native:
    def run(runtime: Runtime, *args: Any, **kwargs: Any) -> Any:
        return runtime.call(function, (*first_args, *args), first_kwargs | kwargs)

    return Native(None, run)


def _copy(runtime: Runtime, value: Any, *, deep: bool) -> Any:
    def copy_item(item: Any) -> Any:
        return _copy(runtime, item, deep=True) if deep else item

    ops.require_intact(runtime, value)
    if isinstance(value, dict):
        return {key: copy_item(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        runtime.spend(len(value))
        return type(value)(map(copy_item, value))
    return value


def _compile(_: Runtime, pattern: Any, flags: Any = 0) -> Unknown:
    """`re.compile`. pytest names a case by the pattern, which is known if it needs no escapes."""
    is_ascii = isinstance(pattern, str) and pattern.isascii()
    if is_ascii and pattern.isprintable() and "\\" not in pattern:
        return Opaque("a pattern", name=pattern)
    return Unknown("re.compile")


_PARAMETER_SET = Native("ParameterSet", _parameter_set, kind=Param)
_MODELS: dict[str, Any] = {
    "pytest.param": Native("param", _param),
    "pytest.fixture": Native("fixture", _fixture),
    "pytest_asyncio.fixture": Native("fixture", _fixture),
    "pytest.importorskip": Native(None, _import_or_skip),
    "_pytest.mark.ParameterSet": _PARAMETER_SET,
    "_pytest.mark.structures.ParameterSet": _PARAMETER_SET,
    "functools.partial": Native("partial", _partial),
    "copy.copy": Native("copy", partial(_copy, deep=False)),
    "copy.deepcopy": Native("deepcopy", partial(_copy, deep=True)),
    "collections.OrderedDict": Native("OrderedDict", lambda *_, **__: Opaque("an OrderedDict")),
    "re.compile": Native("compile", _compile),
    "typing.TYPE_CHECKING": False,
    **iterators.ITERTOOLS,
    **decorators.MODELS,
    **common_parameters.MODELS,
}
