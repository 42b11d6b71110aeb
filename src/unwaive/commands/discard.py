"""Sets runs aside, such as those of a bad node, or brings them back."""

from collections.abc import Sequence
from dataclasses import dataclass

from unwaive.evidence.history import open_history
from unwaive.project.project import Project
from unwaive.results.outcome import Run
from unwaive.store.store import Store
from unwaive.util.errors import UnwaiveError
from unwaive.util.words import did_you_mean, join_truncated


@dataclass(frozen=True)
class DiscardRequest:
    """Which runs are meant, and what is to happen to them."""

    prefixes: Sequence[str]  # of runs' keys
    host: str | None
    since: float | None  # limits the runs of `host`
    undo: bool


@dataclass(frozen=True)
class Discarded:
    """What a request did."""

    changed: list[Run]
    unchanged: list[Run]  # They were as requested already.
    is_undone: bool
    troubles: list[str]  # with the shared ref


def discard(project: Project, request: DiscardRequest) -> Discarded:
    """Carries out the request: all of it, or after an error none."""
    with open_history(project) as history:
        try:
            runs = _choose_runs(history.store, request)
        except UnwaiveError as error:
            raise UnwaiveError("\n".join([str(error), *history.troubles])) from None
        with history.store.writing() as writer:
            keys = [run.key for run in runs]
            changed_keys = writer.set_discarded(keys, is_discarded=not request.undo)
        history.share()
    return Discarded(
        changed=[run for run in runs if run.key in changed_keys],
        unchanged=[run for run in runs if run.key not in changed_keys],
        is_undone=request.undo,
        troubles=history.troubles,
    )


def _choose_runs(store: Store, request: DiscardRequest) -> list[Run]:
    stored = store.runs()
    if not request.host:
        named = [run for prefix in request.prefixes for run in _runs_named(prefix, stored)]
        return list(dict.fromkeys(named))
    runs = _runs_on(request.host, stored)
    if request.since is None:
        return runs
    recent_keys = store.keys_of_runs_since(request.since)
    recent = [run for run in runs if run.key in recent_keys]
    if not recent:
        raise UnwaiveError(f"{request.host} has no stored run since then; give an earlier --since")
    return recent


def _runs_named(prefix: str, stored: list[Run]) -> list[Run]:
    """The run whose key starts so; or, if they come from one report, all such runs."""
    runs = [run for run in stored if prefix and run.key.startswith(prefix)]
    short_keys = sorted({run.short_key for run in runs})
    if not short_keys:
        raise UnwaiveError(
            f"this project has no stored run {prefix!r}; `unwaive results TEST` shows their ids"
        )
    if len(short_keys) > 1:
        raise UnwaiveError(f"{prefix} could be {join_truncated(short_keys)}; give more of the id")
    return runs


def _runs_on(host: str, stored: list[Run]) -> list[Run]:
    runs = [run for run in stored if run.machine.host.lower() == host.lower()]
    if not runs:
        hosts = {run.machine.host for run in stored}
        advice = did_you_mean(host, hosts) or "; `unwaive results TEST` shows each run's host"
        raise UnwaiveError(f"this project has no stored run from {host}{advice}")
    return runs
