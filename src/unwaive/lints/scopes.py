"""Lints for scopes that name no platform."""

import re
from collections.abc import Iterator

from unwaive.discovery.suggest import closest
from unwaive.lints.catalog import diagnostic_for
from unwaive.lists.document import ListFile
from unwaive.matrix.platforms import Platforms, is_trait_scope
from unwaive.util.diagnostics import Diagnostic, Severity

_SYSTEM_NAMES = {
    "ubuntu": "linux",
    "darwin": "macos",
    "osx": "macos",
    "win32": "windows",
    "win": "windows",
}


def scopes(document: ListFile, fleet: Platforms) -> Iterator[Diagnostic]:
    verdicts = {
        scope: _judge_scope(scope, fleet) for scope in {w.scope for w in document.waivers} if scope
    }
    for waiver in document.waivers:
        if waiver.scope and (verdict := verdicts[waiver.scope]):
            code, message, suggestions = verdict
            details = (
                {"severity": Severity.NOTE}
                if code == "unknown-scope" and not fleet.declared
                else {}
            )
            advice = f"; did you mean {' or '.join(suggestions)}?" if suggestions else ""
            yield diagnostic_for(
                code,
                document,
                waiver,
                message + advice,
                waiver.scope,
                suggestions=suggestions,
                **details,
            )


def _judge_scope(scope: str, fleet: Platforms) -> tuple[str, str, tuple[str, ...]] | None:
    if (
        scope in fleet.declared
        or is_trait_scope(scope)
        or (fleet.is_known(scope) and not fleet.declared)
    ):
        return None
    respelled = re.sub(r"^(sm|py)(?:thon)?[-_ ]?(\d+)[._]?(\d*)a?$", r"\1\2\3", scope.lower())
    if is_trait_scope(respelled := _SYSTEM_NAMES.get(respelled, respelled)):
        return "malformed-scope", f"the scope {scope} never applies", (respelled,)
    if re.search(r"[*?,|\s]", scope):
        return (
            "malformed-scope",
            f"the scope {scope} never applies: it takes no patterns or lists; write one line for each",
            (),
        )
    platform = fleet.resolve(scope)
    if platform.stage and (platform.name in fleet.declared or fleet.is_known(platform.name)):
        message = f"{scope} applies only in a stage of exactly that name, and a test may move to another shard"
        return "stage-scope", message, (platform.name,)
    if not (names := list(fleet.declared) or fleet.known_names()):
        return (
            "unknown-scope",
            f"the scope {scope} cannot be checked; declare `platforms` in the settings",
            (),
        )
    return (
        "unknown-scope",
        f"{scope} is not one of the platforms; correct it, or add it to `platforms`",
        _like(scope, names),
    )


def _like(scope: str, names: list[str]) -> tuple[str, ...]:
    def words(name: str) -> set[str]:
        return set(re.split(r"[-_]", name.lower()))

    same = [name for name in names if words(name) == words(scope)]
    related = [name for name in names if words(scope) <= words(name) or words(name) <= words(scope)]
    return tuple((same or related or closest(scope, names, cutoff=60))[:3])
