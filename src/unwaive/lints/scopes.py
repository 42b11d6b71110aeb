"""Lints for scopes that name no platform."""

import re
from collections.abc import Iterator

from unwaive.discovery.suggest import closest
from unwaive.lints.catalog import Fault, diagnostic_from, offer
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
_VERSION = re.compile(r"^(?P<kind>sm|py)(?:thon)?[-_ ]?(?P<major>\d+)[._]?(?P<minor>\d*)a?$")
_PATTERN_OR_LIST = re.compile(r"[*?,|\s]")
_MAX_SUGGESTIONS = 3
_MIN_LIKENESS = 60  # of 100


def scopes(document: ListFile, platforms: Platforms) -> Iterator[Diagnostic]:
    """Reports each waiver whose scope is misspelled, unknown, or the name of a single stage."""
    used = {waiver.scope for waiver in document.waivers if waiver.scope}
    faults = {scope: _fault_of(scope, platforms) for scope in used}
    for waiver in document.waivers:
        if waiver.scope and (fault := faults[waiver.scope]):
            is_unsure = fault.code == "unknown-scope" and not platforms.declared
            severity = Severity.NOTE if is_unsure else None
            yield diagnostic_from(fault, document, waiver, waiver.scope, severity)


def _fault_of(scope: str, platforms: Platforms) -> Fault | None:
    names = platforms.declared
    is_platform = scope in names if names else platforms.is_known(scope)
    if is_platform or is_trait_scope(scope):
        return None
    return _malformed(scope) or _single_stage(scope, platforms) or _unknown(scope, platforms)


def _malformed(scope: str) -> Fault | None:
    respelled = _VERSION.sub(r"\g<kind>\g<major>\g<minor>", scope.lower())
    respelled = _SYSTEM_NAMES.get(respelled, respelled)
    message = f"the scope {scope} never applies"
    if is_trait_scope(respelled):
        return _suggest("malformed-scope", message, [respelled])
    if _PATTERN_OR_LIST.search(scope):
        why = "it takes no patterns or lists; write one line for each"
        return Fault("malformed-scope", f"{message}: {why}")
    return None


def _single_stage(scope: str, platforms: Platforms) -> Fault | None:
    platform = platforms.resolve(scope)
    is_known = platform.name in platforms.declared or platforms.is_known(platform.name)
    if not (platform.stage and is_known):
        return None
    message = (
        f"{scope} applies only in a stage of exactly that name, "
        "and a test may move to another shard"
    )
    return _suggest("stage-scope", message, [platform.name])


def _unknown(scope: str, platforms: Platforms) -> Fault:
    names = list(platforms.declared) or platforms.known_names()
    if not names:
        message = f"the scope {scope} cannot be checked; declare `platforms` in the settings"
        return Fault("unknown-scope", message)
    message = f"{scope} is not one of the platforms; correct it, or add it to `platforms`"
    return _suggest("unknown-scope", message, _similar_names(scope, names))


def _suggest(code: str, message: str, suggestions: list[str]) -> Fault:
    if suggestions:
        message += f"; {offer(suggestions)}"
    return Fault(code, message, tuple(suggestions))


def _similar_names(scope: str, names: list[str]) -> list[str]:
    """Those with the same words; else with more or fewer; else those that are spelled alike."""
    words = _words_of(scope)
    same = [name for name in names if _words_of(name) == words]
    related = [name for name in names if words <= _words_of(name) or _words_of(name) <= words]
    similar = same or related or closest(scope, names, cutoff=_MIN_LIKENESS)
    return similar[:_MAX_SUGGESTIONS]


def _words_of(name: str) -> set[str]:
    return set(re.split(r"[-_]", name.lower()))
