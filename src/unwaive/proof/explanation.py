"""What was established, in words."""

import math
from collections import defaultdict
from collections.abc import Mapping

from unwaive.matrix.platforms import UNNAMED
from unwaive.proof import rule
from unwaive.proof.state import Lack, Standing, State
from unwaive.proof.verdict import Standings
from unwaive.results.outcome import Outcome, Setting, Status
from unwaive.settings.schema import ProofSettings
from unwaive.util.words import count

_FAILURES = {
    Status.RETRIED: "passed only on retry",
    Status.XFAILED: "failed as its own xfail expects",
    Status.TIMED_OUT: "hung",
    Status.CRASHED: "crashed",
}


def evidence(standings: Standings, settings: ProofSettings) -> list[str]:
    """One sentence for each platform and state. Platforms with the same excuse share theirs."""
    sentences = []
    untried = defaultdict(list)
    for platform, cases in standings.items():
        if len({standing.note for standing in cases.values()}) == 1 and not any(s.last for s in cases.values()):
            untried[next(iter(cases.values())).note].append(platform)
        else:
            sentences += _of_platform(platform, cases, settings)
    return sentences + [f"{note or 'no result'} on {', '.join(map(_name, names))}" for note, names in untried.items()]


def _name(platform: str) -> str:
    return "this machine" if platform == UNNAMED else platform


def _of_platform(platform: str, cases: Mapping[str, Standing], settings: ProofSettings) -> list[str]:
    groups = defaultdict(list)
    for test, standing in cases.items():
        groups[standing.state, standing.note].append(test)
    sentences = []
    for (state, _), tests in sorted(groups.items(), key=lambda group: group[0][0] is not State.PROVEN):
        weakest = min(tests, key=lambda test: cases[test].passes)
        sentence = _sentence(cases[weakest], _name(platform), settings)
        if len(cases) == 1:
            sentences.append(sentence)
        elif state is State.PROVEN:
            share = "each" if len(tests) == len(cases) else f"{len(tests)}"
            sentences.append(f"{share} of {len(cases)} cases: {sentence}")
        else:
            name = weakest.partition("::")[2] or weakest
            sentences.append(f"{len(tests)} of {len(cases)} cases ({'such as ' * (len(tests) > 1)}{name}): {sentence}")
    return sentences


def _sentence(standing: Standing, platform: str, settings: ProofSettings) -> str:
    last = standing.last
    if not last:
        return f"{standing.note or 'no result'} on {platform}"
    where = f"on {platform}" + (f" at {last.run.revision}" if last.run.revision.commit else "")
    if last.status is Status.BLOCKED:
        return f"not run on {platform}: {last.summary}"
    if last.status is Status.INFRASTRUCTURE:
        return f"its last run {where} met an infrastructure fault, which ended its streak: {last.summary}"
    if last.status is Status.SKIPPED:
        excuse = ", so it needs no proof there" if standing.state is State.EXEMPT else ""
        return f"skipped itself {where} ({last.summary or 'no reason given'}){excuse}"
    if last.status.is_failure:
        return _failure(standing, last, where)
    if standing.lack:
        return _shortfall(standing, where, settings)
    rate = math.ceil(100 * rule.rate_ruled_out(standing.passes, standing.streak, settings))
    company = "also passed among its neighbours" if standing.confirmed else "run apart from the rest of the suite"
    company += f", with {last.run.flags}" * bool(last.run.flags)
    return (
        f"{standing.passes} of {standing.passes} passed {where}: rules out a failure rate of {rate}% or more, "
        f"at {100 * settings.confidence:g}% confidence; {company}"
    ) + (f"; {last.summary}" if last.summary else "")


def _failure(standing: Standing, last: Outcome, where: str) -> str:
    what = _FAILURES.get(last.status, "failed")
    if last.run.setting is Setting.NEIGHBOURS:
        what = f"passed apart but {what} among its neighbours"
    elif standing.passes:
        what = f"passed {count(standing.passes, 'time')}, then {what}"
    return f"{what} {where}" + (f": {last.summary}" if last.summary else "")


def _shortfall(standing: Standing, where: str, settings: ProofSettings) -> str:
    so_far = f"{standing.passes} of the {standing.needed} passes needed {where}"
    match standing.lack:
        case Lack.HIGHER_LIMIT:
            return f"{so_far}: its failures are too rare to rule out within max_passes = {settings.max_passes}"
        case Lack.FRESH_PASS:
            return f"passed {count(standing.passes, 'time')} {where}; needs one more pass on the present code"
        case Lack.NEIGHBOURS:
            return f"passed {count(standing.passes, 'time')} {where}; needs one run among its neighbours"
    if not standing.passes:
        return f"needs {standing.needed} passes {where}: the earlier ones were with other code, packages or flags"
    return f"{so_far}; a sweep there continues from here"
