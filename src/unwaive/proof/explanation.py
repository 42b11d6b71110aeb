"""What was established, in words."""

import math
from collections import defaultdict
from collections.abc import Mapping

from unwaive.matrix.platforms import UNNAMED
from unwaive.proof import rule
from unwaive.proof.state import ProofState, Shortfall, State
from unwaive.proof.verdict import ProofStates
from unwaive.results.outcome import Outcome, RunMode, Status
from unwaive.settings.schema import ProofSettings
from unwaive.util.words import count

_FAILURES = {
    Status.RETRIED: "passed only on retry",
    Status.XFAILED: "failed as its own xfail expects",
    Status.TIMED_OUT: "hung",
    Status.CRASHED: "crashed",
}


def explain(proof_states: ProofStates, settings: ProofSettings) -> list[str]:
    """One sentence for each platform and state. Platforms with the same excuse share theirs."""
    sentences = []
    untried = defaultdict(list)
    for platform, cases in proof_states.items():
        if len({proof_state.note for proof_state in cases.values()}) == 1 and not any(
            s.last for s in cases.values()
        ):
            untried[next(iter(cases.values())).note].append(platform)
        else:
            sentences += _of_platform(platform, cases, settings)
    return sentences + [
        f"{note or 'no result'} on {', '.join(map(_name, names))}"
        for note, names in untried.items()
    ]


def _name(platform: str) -> str:
    return "this machine" if platform == UNNAMED else platform


def _of_platform(
    platform: str, cases: Mapping[str, ProofState], settings: ProofSettings
) -> list[str]:
    groups = defaultdict(list)
    for test, proof_state in cases.items():
        groups[proof_state.state, proof_state.note].append(test)
    sentences = []
    for (state, _), tests in sorted(
        groups.items(), key=lambda group: group[0][0] is not State.PROVEN
    ):
        weakest = min(tests, key=lambda test: cases[test].passes)
        sentence = _sentence(cases[weakest], _name(platform), settings)
        if len(cases) == 1:
            sentences.append(sentence)
        elif state is State.PROVEN:
            share = "each" if len(tests) == len(cases) else f"{len(tests)}"
            sentences.append(f"{share} of {len(cases)} cases: {sentence}")
        else:
            name = weakest.partition("::")[2] or weakest
            sentences.append(
                f"{len(tests)} of {len(cases)} cases ({'such as ' * (len(tests) > 1)}{name}): {sentence}"
            )
    return sentences


def _sentence(proof_state: ProofState, platform: str, settings: ProofSettings) -> str:
    last = proof_state.last
    if not last:
        return f"{proof_state.note or 'no result'} on {platform}"
    where = f"on {platform}" + (f" at {last.run.revision}" if last.run.revision.commit else "")
    if last.status is Status.BLOCKED:
        return f"not run on {platform}: {last.summary}"
    if last.status is Status.INFRASTRUCTURE:
        return f"its last run {where} met an infrastructure fault, which ended its streak: {last.summary}"
    if last.status is Status.SKIPPED:
        excuse = ", so it needs no proof there" if proof_state.state is State.EXEMPT else ""
        return f"skipped itself {where} ({last.summary or 'no reason given'}){excuse}"
    if last.status.is_failure:
        return _failure(proof_state, last, where)
    if proof_state.shortfall:
        return _shortfall(proof_state, where, settings)
    rate = math.ceil(100 * rule.rate_ruled_out(proof_state.passes, proof_state.streak, settings))
    company = (
        "also passed among its neighbours"
        if proof_state.confirmed
        else "run apart from the rest of the suite"
    )
    company += f", with {last.run.flags}" * bool(last.run.flags)
    return (
        f"{proof_state.passes} of {proof_state.passes} passed {where}: rules out a failure rate of {rate}% or more, "
        f"at {100 * settings.confidence:g}% confidence; {company}"
    ) + (f"; {last.summary}" if last.summary else "")


def _failure(proof_state: ProofState, last: Outcome, where: str) -> str:
    what = _FAILURES.get(last.status, "failed")
    if last.run.mode is RunMode.NEIGHBOURS:
        what = f"passed apart but {what} among its neighbours"
    elif proof_state.passes:
        what = f"passed {count(proof_state.passes, 'time')}, then {what}"
    return f"{what} {where}" + (f": {last.summary}" if last.summary else "")


def _shortfall(proof_state: ProofState, where: str, settings: ProofSettings) -> str:
    so_far = f"{proof_state.passes} of the {proof_state.needed} passes needed {where}"
    match proof_state.shortfall:
        case Shortfall.HIGHER_LIMIT:
            return f"{so_far}: its failures are too rare to rule out within max_passes = {settings.max_passes}"
        case Shortfall.FRESH_PASS:
            return f"passed {count(proof_state.passes, 'time')} {where}; needs one more pass on the present code"
        case Shortfall.NEIGHBOURS:
            return f"passed {count(proof_state.passes, 'time')} {where}; needs one run among its neighbours"
    if not proof_state.passes:
        return f"needs {proof_state.needed} passes {where}: the earlier ones were with other code, packages or flags"
    return f"{so_far}; a sweep there continues from here"
