import pytest

from unwaive.proof.explanation import explain
from unwaive.proof.state import ProofRule
from unwaive.results.outcome import Outcome, Revision, Run, Status
from unwaive.settings.schema import ProofSettings
from unwaive.util.patterns import Pattern

HEAD = Revision("1a2b3c4d", "")
ANCESTRY = {"parent": True, "branch": False, "cut": None}


def outcomes(
    times, status="passed", commit=HEAD.commit, changes="", environment="e", source="s", detail=""
):
    run = Run("k", "H100", Revision(commit, changes), environment)
    return [Outcome("t", Status(status), run, 0, 0, source, detail)] * times


def proof_state(history, environment=None, **settings):
    return ProofRule(HEAD, ANCESTRY.get, ProofSettings(**settings), [Pattern("SM100")]).proof_state(
        history, environment
    )


@pytest.mark.parametrize(
    ("earlier", "state"),
    [
        ({}, "fixed"),
        ({"commit": "parent"}, "fixed"),
        ({"commit": "branch"}, "unproven"),
        ({"commit": "cut"}, "unproven"),
        ({"changes": "discarded"}, "unproven"),
        ({"environment": "other"}, "unproven"),
        ({"source": "edited"}, "unproven"),
        *(({"status": status}, "unproven") for status in Status if status != "passed"),
    ],
)
def test_which_passes_carry_over(earlier, state):
    assert proof_state(outcomes(13, **earlier) + outcomes(1)).state == state


def test_the_last_pass_must_be_at_the_state_being_judged():
    assert proof_state(outcomes(20, commit="parent")).state == "unproven"
    assert proof_state(outcomes(20), environment="upgraded").state == "unproven"


def test_a_shallow_clone_remembers_failures():
    beyond_the_cut = outcomes(3, commit="cut") + outcomes(1, "failed", commit="cut")
    assert proof_state(beyond_the_cut + outcomes(14)).state == "unproven"


def test_a_test_that_needs_more_than_the_most_stays_unproven():
    assert proof_state(outcomes(99), max_passes=13).state == "unproven"


@pytest.mark.parametrize(
    ("history", "state"),
    [
        (outcomes(1, "failed"), "failing"),
        (outcomes(3) + outcomes(1, "crashed"), "flaky"),
        (outcomes(3, commit="parent") + outcomes(1, "failed"), "failing"),
        (outcomes(3) + outcomes(5, "failed"), "failing"),
        (outcomes(1, "retried"), "flaky"),
        (outcomes(14) + outcomes(1, "skipped"), "not-run"),
        (outcomes(1, "skipped", detail="needs SM100"), "exempt"),
        (outcomes(1, "skipped", commit="parent", detail="needs SM100"), "not-run"),
    ],
)
def test_states(history, state):
    assert proof_state(history).state == state


def test_the_evidence_says_what_was_established():
    assert explain({"H100": {"t": proof_state(outcomes(14))}}, ProofSettings()) == [
        "14 of 14 passed on H100 at 1a2b3c4: rules out a failure rate of 20% or more, "
        "at 95% confidence; run apart from the rest of the suite"
    ]


@pytest.mark.parametrize(("seconds", "passes"), [(8, 2), (60, 1)])
def test_a_stop_that_far_outlasts_every_pass_is_a_hang(seconds, passes):
    run = Run("key", "A", Revision("c", ""), "env")
    steps = [(Status.PASSED, 1), (Status.STOPPED, seconds), (Status.PASSED, 1)]
    history = [Outcome("t", status, run, time, taken) for time, (status, taken) in enumerate(steps)]
    assert (
        ProofRule(run.revision, lambda _: True, ProofSettings()).proof_state(history).passes
        == passes
    )
