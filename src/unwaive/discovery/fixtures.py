"""Which parametrised fixtures a test uses, and in what order they enter its id."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from unwaive.discovery.evaluation import operations as ops
from unwaive.discovery.evaluation.values import (
    ABSENT,
    Class,
    Fixture,
    Function,
    Lazy,
    Module,
    Runtime,
    Undecided,
    Unknown,
)

# Fixtures of pytest and of popular plugins that have no parameters. Any other stranger may have some.
_PLAIN = frozenset(
    "request cache capsys capsysbinary capteesys capfd capfdbinary caplog doctest_namespace monkeypatch pytestconfig "
    "record_property record_testsuite_property record_xml_attribute recwarn subtests tmp_path tmp_path_factory tmpdir "
    "tmpdir_factory pytester testdir mocker benchmark httpserver requests_mock httpx_mock worker_id freezer qtbot "
    "snapshot".split()
)
_SCOPES = ("session", "package", "module", "class", "function")


def requested_by(function: Any, *, is_method: bool) -> list[str]:
    if not isinstance(function, Function):
        raise ops.undecided(function)
    source = function.signature or function
    signature = source.node.args
    names = [
        argument.arg
        for argument in (*signature.args, *signature.kwonlyargs)
        if argument.arg not in source.defaults
    ]
    if is_method and function.binding != "static" and not signature.posonlyargs:
        names = names[1:]
    return [name for name in names if name not in function.supplied]


@dataclass
class Provider:
    """A plugin, conftest.py, module or class, with the fixtures that it offers."""

    owner: Module | Class
    fixtures: dict[str, Fixture] = field(default_factory=dict)
    autouse: list[str] = field(default_factory=list)
    doubt: str | None = None

    def __post_init__(self) -> None:
        scopes = (
            [base.body for base in self.owner.lineage()]
            if isinstance(self.owner, Class)
            else self.owner.with_stars()
        )
        self.doubt = next(
            filter(None, (scope.hidden_fixtures or scope.doubt for scope in scopes)), None
        )
        for name in sorted(
            {
                name
                for scope in scopes
                for name, value in scope.names.items()
                if _may_be_fixture(value)
            }
        ):
            if isinstance(fixture := self.get(name), Fixture):
                alias, autouse = (
                    fixture.options.get("name") or name,
                    fixture.options.get("autouse", False),
                )
                if isinstance(alias, Unknown) or isinstance(autouse, Unknown):
                    self.doubt = f"the options of the fixture {name}"
                    continue
                self.fixtures[alias] = fixture
                self.autouse += [alias] if autouse else []

    def get(self, name: str) -> Any:
        return self.owner.find(name) if isinstance(self.owner, Class) else self.owner.own(name)

    def offer(self, name: str) -> Fixture | None:
        if name in self.fixtures:
            return self.fixtures[name]
        value = self.get(name)
        if isinstance(value, Unknown) and not value.comes_from_call:
            raise Undecided(f"whether {name} is a fixture: {value.reason}")
        return value if isinstance(value, Fixture) and not value.options.get("name") else None


def _may_be_fixture(value: Any) -> bool:
    return isinstance(value, Fixture) or bool(
        isinstance(value, Lazy) and value.origin and b"fixture" in value.origin()
    )


class Closure:
    """Raises Undecided when a fixture on the way is not known."""

    def __init__(
        self, runtime: Runtime, providers: Sequence[Provider], given: Iterable[str]
    ) -> None:
        """`providers` come outermost first. `given` are the arguments that `parametrize` supplies directly."""
        self._runtime, self._providers, self._given = runtime, providers, set(given)
        self._definitions: dict[str, list[tuple[Fixture, list[str]]]] = {}
        for provider in providers:
            if provider.doubt:
                raise Undecided(provider.doubt)

    def _of(self, name: str) -> list[tuple[Fixture, list[str]]]:
        """The fixture, and as many of those that it overrides as it asks for; each with its own requests."""
        if name not in self._definitions:
            chain = self._definitions[name] = []
            for provider in () if name in self._given else reversed(self._providers):
                if fixture := provider.offer(name):
                    chain.append(
                        (
                            fixture,
                            requested_by(
                                fixture.function, is_method=isinstance(provider.owner, Class)
                            ),
                        )
                    )
                    if name not in chain[-1][1]:
                        break
            else:
                if name not in self._given and name not in _PLAIN:
                    raise Undecided(f"the fixture {name}, which is defined outside the project")
        return self._definitions[name]

    def orders(self, requested: Sequence[str]) -> list[list[str]]:
        """pytest 9 goes depth first, and pytest 8 breadth first."""
        initial = list(
            dict.fromkeys(
                [*(name for provider in self._providers for name in provider.autouse), *requested]
            )
        )
        wide = list(initial)
        for name in wide:
            wide += [
                other
                for _, requests in self._of(name)[:1]
                for other in requests
                if other not in wide
            ]
        depths: dict[str, int] = defaultdict(int)
        deep = list(
            dict.fromkeys(found for name in initial for found in self._descend(name, depths))
        )
        return [sorted(order, key=self._rank) for order in (deep, wide)]

    def _descend(self, name: str, depths: dict[str, int]) -> Iterator[str]:
        if name in depths and not depths[name]:
            return
        yield name
        depth = depths[name]
        for _, requests in self._of(name)[depth : depth + 1]:
            depths[name] += 1
            for other in requests:
                yield from self._descend(other, depths)
            depths[name] -= 1

    def _rank(self, name: str) -> int:
        scope = (
            self._of(name)[0][0].options.get("scope", "function") if self._of(name) else "function"
        )
        if scope not in _SCOPES:
            if self.parameters(name) is not ABSENT:
                raise Undecided(f"the scope of the fixture {name}")
            return 0
        return _SCOPES.index(scope)

    def parameters(self, name: str) -> Any:
        """The fixture that gives this name its parameters, or ABSENT."""
        return next(
            (fixture for fixture, _ in self._of(name) if fixture.options.get("params") is not None),
            ABSENT,
        )
