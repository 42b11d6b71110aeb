"""What `pytest_generate_tests` hooks do to a test. They are evaluated with a model `metafunc`."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from unwaive.discovery.evaluation.values import (
    ABSENT,
    Class,
    Function,
    Mark,
    Model,
    Native,
    Runtime,
    Scope,
    Unknown,
)
from unwaive.discovery.parameters import Parametrization


class Definition(NamedTuple):
    """What a hook can see of a test."""

    function: Function
    owner: Class | None
    marks: Sequence[Mark]  # closest first
    fixtures: list[str] | Unknown


def find_hooks(scopes: Iterable[Scope]) -> list[Any]:
    """Whatever is named `pytest_generate_tests` in these scopes, be it a known function or not."""
    values = (scope.own("pytest_generate_tests") for scope in scopes)
    return [value for value in values if value is not ABSENT]


def run_hook(runtime: Runtime, hook: Any, test: Definition) -> list[Parametrization] | None:
    """The calls of `parametrize` that the hook makes for this test; None if they are not known."""
    if not isinstance(hook, Function):
        return None
    calls = []

    # A hook may pass these by keyword, so they have pytest's names.
    def parametrize(
        _: Runtime,
        argnames: Any,
        argvalues: Any,
        indirect: Any = False,
        ids: Any = None,
        scope: Any = None,
    ) -> None:
        calls.append(Parametrization(argnames, argvalues, indirect, ids, scope))

    definition = _model_definition(test)
    metafunc = Model(
        {
            "function": test.function,
            "definition": definition,
            "fixturenames": test.fixtures,
            "cls": test.owner,
            "parametrize": Native("parametrize", parametrize),
        }
    )
    # A hook that is a method takes `self` before `metafunc`.
    receivers = [Unknown("self")] * (len(hook.node.args.args) - 1)
    result = runtime.within_budget(lambda: runtime.call(hook, [*receivers, metafunc]))
    # A hook that was followed to its end gives None, and any other an Unknown.
    if result is not None or metafunc.doubt or definition.doubt:
        return None
    return calls


def _model_definition(test: Definition) -> Model:
    """What stands for `metafunc.definition`."""

    def get_closest_marker(_: Runtime, name: Any) -> Any:
        if not isinstance(name, str):
            return name  # An unknown name gives an unknown mark.
        return next((mark for mark in test.marks if mark.name == name), None)

    return Model(
        {
            "function": test.function,
            "name": test.function.attributes["__name__"],
            "get_closest_marker": Native(None, get_closest_marker),
        }
    )
