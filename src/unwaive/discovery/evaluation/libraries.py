"""What is known about names from outside the project: pytest's own, and a few from libraries that ids often show."""

import math
import string
from collections.abc import Callable
from functools import partial
from typing import Any

from unwaive.discovery.evaluation import attributes, invalidation, natives
from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import (
    ABSENT,
    CallReason,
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

# These are taken for the library even if the project holds a package of that name.
ALWAYS_EXTERNAL = frozenset(["pytest", "_pytest", "numpy", "torch", "hypothesis", "mock"])
# Besides `parametrize`, the marks that popular plugins answer with more cases.
MULTIPLYING_MARKS = frozenset(["repeat", "anyio", "trio", "cases", "datafiles", "parametrize_plus"])


def is_markable(value: Any) -> bool:
    return isinstance(value, Class) or (
        isinstance(value, Function) and value.attributes["__name__"] != "<lambda>"
    )


def marks_of(runtime: Runtime, value: Any) -> list[Any]:
    """The items of a `pytestmark`."""
    if value is ABSENT:
        return []
    if not isinstance(value, list):
        return [value]
    return [Unknown(reason)] if (reason := runtime.is_spoiled(value)) else list(value)


def call_mark(runtime: Runtime, mark: Mark, args: Any, kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and is_markable(target := args[0]):
        names = target.body.names if isinstance(target, Class) else target.attributes
        names["pytestmark"] = [*marks_of(runtime, names.get("pytestmark", ABSENT)), mark]
        mark.uses += 1
        return target
    if (
        len(args) == 1
        and not kwargs
        and isinstance(args[0], Unknown | Fixture)
        and (mark.args or mark.kwargs)
    ):
        return args[0]
    return Mark(mark.name, (*mark.args, *args), {**mark.kwargs, **kwargs})


def _fixture(runtime: Runtime, function: Any = None, **options: Any) -> Any:
    for name in ("params", "ids"):
        # pytest copies these at once.
        if isinstance(options.get(name), list | Stream):
            try:
                options[name] = tuple(ops.items_of(runtime, options[name]))
            except Undecided as error:
                options[name] = Unknown(error.reason)
    return (
        Fixture(function, options)
        if function
        else Native(None, lambda _, target: Fixture(target, options))
    )


def _wraps(runtime: Runtime, wrapper: Any, wrapped: Any) -> Any:
    if not (isinstance(wrapper, Function) and isinstance(wrapped, Function)):
        invalidation.invalidate_value(runtime, wrapper, "functools.wraps")
        raise ops.undecided(wrapped, wrapper)
    wrapper.attributes.update(wrapped.attributes)
    wrapper.signature, wrapper.supplied, wrapper.doubt = (
        wrapped.signature or wrapped,
        wrapped.supplied,
        wrapped.doubt,
    )
    return wrapper


def _supplying(choose: Callable[[list[str]], list[str]]) -> Native:
    """A decorator that fills in some of a test's arguments, which are therefore no fixtures."""

    def decorate(_: Runtime, target: Any) -> Any:
        if not isinstance(target, Function):
            return target
        names = [argument.arg for argument in (target.signature or target).node.args.args]
        free = [
            name for name in names if name not in target.supplied and name not in ("self", "cls")
        ]
        return attributes.copy_of(target, supplied=target.supplied | set(choose(free)))

    return Native(None, decorate)


def _patch(targets: int, _: Runtime, *args: Any, **kwargs: Any) -> Native:
    return _supplying(lambda free: [] if len(args) > targets or "new" in kwargs else free[:1])


def _given(_: Runtime, *args: Any, **kwargs: Any) -> Native:
    return _supplying(lambda free: free[-len(args) :] if args else list(kwargs))


def _partial(_: Runtime, function: Any, *bound: Any, **named: Any) -> Native:
    return Native(
        None,
        lambda runtime, *args, **kwargs: runtime.call(function, (*bound, *args), named | kwargs),
    )


def _copy(runtime: Runtime, value: Any, *, deep: bool) -> Any:
    if isinstance(ops.intact(runtime, value), dict):
        return {
            name: _copy(runtime, item, deep=True) if deep else item for name, item in value.items()
        }
    if isinstance(value, list | tuple | set):
        runtime.spend(len(value))
        return type(value)(_copy(runtime, item, deep=True) if deep else item for item in value)
    return value


def _compiled(_: Runtime, pattern: Any, flags: Any = 0) -> Any:
    is_printed_as_is = (
        isinstance(pattern, str)
        and pattern.isascii()
        and pattern.isprintable()
        and "\\" not in pattern
    )
    return Opaque("a pattern", pattern) if is_printed_as_is else Unknown("re.compile")


_UNCHANGED = Native(None, lambda _, target: target)


def _transparent(_: Runtime, *args: Any, **__: Any) -> Any:
    """A decorator, with or without arguments, that leaves a function's name, arguments and marks as they are."""
    return args[0] if len(args) == 1 and isinstance(args[0], Function | Class) else _UNCHANGED


def _named(module: str, names: str, result: Callable[[str], Any] = Unknown) -> dict[str, Any]:
    """Functions and types whose `__name__` is the one that they are imported by."""

    def model(name: str) -> Native:
        reason = CallReason(f"{module}.{name}()")
        return Native(name, lambda *_, **__: result(reason))

    return {f"{module}.{name}": model(name) for name in names.split()}


_TORCH_TYPES = (
    "float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2 int8 uint8 int16 int32 int64 bool"
)
_PARAMETER_SET = Native(
    "ParameterSet", lambda _, values, marks, id: Param(values, id, marks), Param
)
_KNOWN: dict[str, Any] = {
    "pytest.param": Native("param", lambda _, *values, id=None, marks=(): Param(values, id, marks)),
    "pytest.fixture": Native("fixture", _fixture),
    "pytest_asyncio.fixture": Native("fixture", _fixture),
    "pytest.importorskip": Native(None, lambda runtime, name, *_, **__: runtime.external(ops.text(runtime, name))),
    "_pytest.mark.ParameterSet": _PARAMETER_SET,
    "_pytest.mark.structures.ParameterSet": _PARAMETER_SET,
    "functools.wraps": Native("wraps", lambda _, wrapped: Native(None, partial(_wraps, wrapped=wrapped))),
    "functools.update_wrapper": Native("update_wrapper", _wraps),
    "functools.partial": Native("partial", _partial),
    "copy.copy": Native("copy", partial(_copy, deep=False)),
    "copy.deepcopy": Native("deepcopy", partial(_copy, deep=True)),
    "collections.OrderedDict": Native("OrderedDict", lambda *_, **__: Opaque("an OrderedDict")),
    "re.compile": Native("compile", _compiled),
    "hypothesis.given": Native("given", _given),
    "typing.TYPE_CHECKING": False,
    **natives.ITERTOOLS,
    **{f"{mock}.patch{kind}": Native(None, partial(_patch, targets))
       for mock in ("mock", "unittest.mock") for kind, targets in (("", 1), (".object", 2), (".dict", -1))},
    **dict.fromkeys(
        "unittest.skip unittest.skipIf unittest.skipUnless unittest.expectedFailure hypothesis.settings "
        "hypothesis.example hypothesis.seed pytest.hookimpl dataclasses.dataclass functools.cache functools.lru_cache "
        "typing.final typing.override enum.unique torch.inference_mode torch.no_grad".split(),
        Native(None, _transparent),
    ),
    **{f"{module}.{name}": getattr(math, name) for module in ("math", "numpy") for name in ("nan", "inf", "pi", "e")},
    **{f"string.{name}": getattr(string, name) for name in ("ascii_letters", "ascii_lowercase", "digits")},
    **_named("operator", "add sub mul truediv floordiv mod pow and_ or_ xor eq ne lt le gt ge neg pos"),
    **_named("datetime", "date datetime time timedelta timezone", Opaque),
    **_named("contextlib", "contextmanager asynccontextmanager nullcontext"),
    **_named("functools", "cached_property", Opaque),
    **_named("decimal", "Decimal", Opaque),
    **_named("fractions", "Fraction", Opaque),
    **_named("pathlib", "Path PurePath", Opaque),
    **_named("numpy", "array asarray arange linspace zeros ones empty full eye dtype ndarray", Opaque),
    **_named("numpy", "datetime64 timedelta64", Opaque),
    **_named("numpy", "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 complex64", Opaque),
    **_named("numpy", "float64 complex128 str_ bytes_ object_ void add subtract multiply sum prod mean"),
    **_named("numpy", "exp log sqrt sin cos tan maximum minimum cumsum cumprod all any argmin argmax std var median"),
    **_named("numpy", "equal not_equal less greater less_equal greater_equal logical_and logical_or logical_xor"),
    **_named("torch", "tensor zeros ones rand randn device", Opaque),
    **{f"torch.{name}": Opaque(f"torch.{name}", text=f"torch.{name}") for name in _TORCH_TYPES.split()},
}  # fmt: skip
_ALIASES = {
    "numpy": {
        "half": "float16",
        "single": "float32",
        "double": "float64",
        "csingle": "complex64",
        "cdouble": "complex128",
    },
    "torch": {
        "half": "float16",
        "float": "float32",
        "double": "float64",
        "long": "int64",
        "int": "int32",
    },
}
_KNOWN |= {
    f"{module}.{a}": _KNOWN[f"{module}.{b}"]
    for module, names in _ALIASES.items()
    for a, b in names.items()
}


def lookup(name: str) -> Any:
    if name.startswith("pytest.mark.") and name.count(".") == 2:
        return Mark(name.rpartition(".")[2])
    if name.endswith("mock.patch"):
        return External(name)  # It has attributes of its own; `callable_for` gives the function.
    return _KNOWN[name] if name in _KNOWN else External(name)


def callable_for(external: External) -> Any:
    return _KNOWN.get(external.reason)
