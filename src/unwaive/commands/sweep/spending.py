"""What a sweep says of the tests that it did not run, and of its budget."""

from collections import Counter
from collections.abc import Collection, Iterator

from unwaive.commands.sweep.agenda import Obstacles
from unwaive.commands.sweep.platform import PlatformSweep
from unwaive.proof.state import Shortfall
from unwaive.results.outcome import Status
from unwaive.util.words import count, format_duration


def obstacle_note(obstacles: Obstacles) -> str:
    """Gives each cause once. A waiver may have several."""
    causes = Counter(why for reasons in obstacles.values() for why in reasons)
    heading = f"nothing is run for {count(len(obstacles), 'waiver')} that no result could remove:"
    if len(causes) == 1:
        return f"{heading} {next(iter(causes))}"
    return "\n".join([heading, *(f"{number:6,}  {why}" for why, number in causes.most_common())])


def resting_notes(sweeps: Collection[PlatformSweep]) -> Iterator[str]:
    rests = Counter(rest for sweep in sweeps for rest in sweep.scheduler.resting.values())
    for rest, number in rests.items():
        yield (
            f"{count(number, 'test')} not run again: {rest.value}; "
            "name a test, or give --once, to run it all the same"
        )


def budget_notes(sweeps: Collection[PlatformSweep], budget: float) -> Iterator[str]:
    """Nothing, unless the budget ran out."""
    too_long = [seconds for sweep in sweeps for seconds in sweep.scheduler.too_long.values()]
    statuses = {outcome.status for sweep in sweeps for outcome in sweep.machines.outcomes}
    if not (too_long or any(sweep.machines.is_out_of_budget for sweep in sweeps)):
        return
    subject = f"the budget of {format_duration(budget)}"
    if statuses - {Status.STOPPED}:
        yield "the budget ran out; the next sweep continues from here"
    elif any(map(_waits_for_neighbours, sweeps)):
        yield (
            f"{subject} ran out among the neighbours, so nothing was achieved; "
            'raise --budget, or set neighbourhood = "file" under [sweep]'
        )
    else:
        yield f"{subject} ran out before any test ended, so nothing was achieved; raise --budget"
    if never := [seconds for seconds in too_long if seconds >= budget]:
        yield (
            f"{subject} is too small for even one run of {count(len(never), 'test')}; "
            f"raise --budget above {format_duration(max(never))}"
        )


def _waits_for_neighbours(sweep: PlatformSweep) -> bool:
    proofs = map(sweep.machines.proof_state, sweep.machines.waivers_of)
    return any(proof.shortfall is Shortfall.NEIGHBOURS for proof in proofs)
