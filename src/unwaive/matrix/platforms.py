"""Platforms, and the scopes that name them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from unwaive.lists.waiver import Waiver
from unwaive.settings.schema import PlatformSettings

UNNAMED = "local"
_TRAIT = re.compile(r"(?P<os>linux|macos|windows)|(?P<python>py3\d+)|(?P<sm>sm\d+)")


def traits_in(name: str) -> dict[str, str]:
    """What the words of a name say about a machine: `linux-py312` gives its system and its Python."""
    return {
        str(found.lastgroup): found[0]
        for word in name.split("-")
        if (found := _TRAIT.fullmatch(word))
    }


def is_trait_scope(scope: str) -> bool:
    """Whether the scope describes machines, as `linux` and `sm90` do, rather than naming a platform or stage."""
    return len(traits_in(scope)) == scope.count("-") + 1


@dataclass(frozen=True)
class Platform:
    name: str
    traits: Mapping[str, str] = field(default_factory=dict)
    gpu: str | None = None
    stage: str | None = None

    def in_scope(self, scope: str) -> bool | None:
        """None when the scope asks about a trait that is not known of this platform."""
        if scope in (self.name, self.stage):
            return True
        if not is_trait_scope(scope):
            return False
        wanted = traits_in(scope)
        if any(self.traits.get(kind, value) != value for kind, value in wanted.items()):
            return False
        return wanted.keys() <= self.traits.keys() or None

    def with_traits(self, detected: Mapping[str, str]) -> "Platform":
        """What was declared wins over what was detected."""
        return replace(self, traits={**detected, **self.traits})


class Platforms:
    """The platforms that a project declares. `known` describes others, without saying that tests run on them."""

    def __init__(
        self,
        declared: Iterable[str],
        known: Mapping[str, PlatformSettings],
        stages: Mapping[str, str] | None = None,
    ) -> None:
        self._known, self._stages = known, stages or {}
        self.declared = {name: self._describe(name) for name in declared}

    def _describe(self, name: str) -> Platform:
        details = self._known.get(name, PlatformSettings())
        stated = {
            "os": details.os,
            "python": details.python and "py" + details.python.replace(".", ""),
            "sm": f"sm{details.sm}" if details.sm else None,
        }
        return Platform(
            name,
            traits_in(name) | {kind: value for kind, value in stated.items() if value},
            details.gpu,
        )

    def is_known(self, name: str) -> bool:
        return name in self._known

    def known_names(self) -> list[str]:
        return list(self._known)

    def resolve(self, name: str) -> Platform:
        """The platform of that name, or else the platform of the stage of that name."""
        if name in self._stages:
            return replace(self._describe(self._stages[name]), stage=name)
        if name in self.declared or name in self._known or is_trait_scope(name) or "-" not in name:
            return self._describe(name)
        owners = [known for known in (*self.declared, *self._known) if name.startswith(f"{known}-")]
        return replace(
            self._describe(max(owners, key=len, default=name.partition("-")[0])), stage=name
        )

    def applying(self, waivers: Iterable[Waiver], name: str | None) -> list[Waiver]:
        """Those that are in scope on the named platform or stage; all of them if none is named."""
        platform = self.resolve(name) if name else None
        return [w for w in waivers if not platform or not w.scope or platform.in_scope(w.scope)]

    def may_overlap(self, one: str | None, other: str | None) -> bool:
        """Whether some machine could be in both scopes."""
        if one is None or other is None:
            return True
        return (
            self.resolve(one).in_scope(other) is not False
            or self.resolve(other).in_scope(one) is not False
        )

    def environment_of(self, name: str) -> Mapping[str, str]:
        return self._known.get(name, PlatformSettings()).env
