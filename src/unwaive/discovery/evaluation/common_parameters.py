"""Objects from libraries that tests often take as parameters. Enough is known to name a case."""

import math
import string
from typing import Any

from unwaive.discovery.evaluation.values import CallReason, Native, Opaque, Unknown

# Functions and types whose `__name__` is the one that they are imported by, by module.
# Calling one of these gives an object that is no string, number or enum, and has no `__name__`.
_WITH_OPAQUE_RESULT = {
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "functools": "cached_property",
    "numpy": """
        array asarray arange linspace zeros ones empty full eye dtype ndarray datetime64 timedelta64
        int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 complex64
    """,
    "pathlib": "Path PurePath",
    "torch": "tensor zeros ones rand randn device",
}
# Calling one of these may give anything. NumPy's `float64`, for one, is a kind of `float`.
_WITH_UNKNOWN_RESULT = {
    "contextlib": "contextmanager asynccontextmanager nullcontext",
    "numpy": """
        float64 complex128 str_ bytes_ object_ void add subtract multiply sum prod mean
        exp log sqrt sin cos tan maximum minimum cumsum cumprod all any argmin argmax std var median
        equal not_equal less greater less_equal greater_equal logical_and logical_or logical_xor
    """,
    "operator": "add sub mul truediv floordiv mod pow and_ or_ xor eq ne lt le gt ge neg pos",
}
_TORCH_TYPES = """
    float16 bfloat16 float32 float64 float8_e4m3fn float8_e5m2 int8 uint8 int16 int32 int64 bool
""".split()
_ALIASES = {
    "numpy.half": "numpy.float16",
    "numpy.single": "numpy.float32",
    "numpy.double": "numpy.float64",
    "numpy.csingle": "numpy.complex64",
    "numpy.cdouble": "numpy.complex128",
    "torch.half": "torch.float16",
    "torch.float": "torch.float32",
    "torch.double": "torch.float64",
    "torch.long": "torch.int64",
    "torch.int": "torch.int32",
}


def _model_callable(module: str, name: str, result: type[Unknown]) -> Native:
    reason = CallReason(f"{module}.{name}()")
    return Native(name, lambda *_, **__: result(reason))


def _model_callables(names_by_module: dict[str, str], result: type[Unknown]) -> dict[str, Native]:
    models = {}
    for module, names in names_by_module.items():
        for name in names.split():
            models[f"{module}.{name}"] = _model_callable(module, name, result)
    return models


def _model_all() -> dict[str, Any]:
    models: dict[str, Any] = {}
    models |= _model_callables(_WITH_OPAQUE_RESULT, Opaque)
    models |= _model_callables(_WITH_UNKNOWN_RESULT, Unknown)
    for name in ("nan", "inf", "pi", "e"):
        models[f"math.{name}"] = getattr(math, name)
        models[f"numpy.{name}"] = getattr(math, name)
    for name in ("ascii_letters", "ascii_lowercase", "digits"):
        models[f"string.{name}"] = getattr(string, name)
    for name in _TORCH_TYPES:
        dotted_name = f"torch.{name}"
        models[dotted_name] = Opaque(dotted_name, text=dotted_name)
    for alias, original in _ALIASES.items():
        models[alias] = models[original]
    return models


MODELS = _model_all()
