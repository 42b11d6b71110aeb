"""What the bot says.

The first lines have the form that tools which read TensorRT-LLM's bot expect.
"""

from collections.abc import Iterable, Mapping, Sequence

from unwaive import ids
from unwaive.bot.journal import JournalEntry
from unwaive.bot.states import JobStatus, StageResult, Verb
from unwaive.commands.review.result import ALL_PLATFORMS, RemovalProof
from unwaive.commands.triage.observations import Observation
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.render.markdown import code, table, text
from unwaive.results.outcome import Status
from unwaive.settings.schema import BotSettings
from unwaive.util.words import join_truncated

_MAX_APPROVERS_SHOWN = 8


def acknowledgement(entry: JournalEntry) -> str:
    """The reply with which a job starts."""
    return _headline(entry, "triggered by Bot")


def conclusion(entry: JournalEntry, paragraphs: Iterable[str]) -> str:
    """The reply with which a job ends."""
    if entry.status is JobStatus.ABORTED:
        return _headline(entry, "was aborted")
    state = JobStatus.SUCCESS if entry.status is JobStatus.SUCCESS else JobStatus.FAILURE
    heading = _headline(entry, f"completed with state `{state}`")
    if entry.verb in (Verb.RUN, Verb.VERIFY):
        extent = "" if entry.is_full else " (Partly Tested)"
        heading += f"\npipeline `#{entry.job}`{extent} completed with status: '{entry.status}'"
    return "\n\n".join([heading, *filter(None, paragraphs)])


def _headline(entry: JournalEntry, news: str) -> str:
    return f"unwaive `#{entry.job}` [ {entry.verb} ] {news}. Commit: `{entry.commit[:7]}`"


def label_demand(label: str, settings: BotSettings) -> str:
    kind = "Multi-GPU" if label == settings.multi_gpu_label else "Post-Merge"
    approvers = [code(login) for login in settings.approvers]
    who = join_truncated(approvers, _MAX_APPROVERS_SHOWN) or "an administrator of this repository"
    return (
        f"**{kind} Label Required**: ask {who} to add the label {code(label)}, "
        "then repeat the command."
    )


def stage_table(results: Mapping[str, StageResult]) -> str:
    """The result of each stage, with those that passed last."""
    if not results:
        return "No stage had to run."
    names = sorted(results, key=lambda name: results[name].has_passed)
    rows = [(code(name), text(str(results[name]))) for name in names]
    return table(("Stage", "Result"), rows)


def unwaived_table(
    project: Project, proofs: Sequence[RemovalProof], observations: Sequence[Observation]
) -> str:
    """What became of each unwaived test, since a green run does not show that a test ran."""
    rows = []
    for proof in proofs:
        if proof.platform != ALL_PLATFORMS:
            fate = _fate(_statuses_of(project, proof, observations))
            rows.append((code(proof.waiver.test), _platform(proof), fate, text(proof.evidence)))
    if not rows:
        return ""
    return "### Unwaived tests\n\n" + table(("Test", "Platform", "In this run", "Evidence"), rows)


def _statuses_of(
    project: Project, proof: RemovalProof, observations: Sequence[Observation]
) -> set[Status]:
    """How the tests that the removed line covered ended on the proof's platform."""
    test = proof.waiver.test
    paths = project.tests.query_for(test).paths if ids.has_arguments(test) else ()
    names = paths or [project.tests.rules.canonical(test)]
    statuses = set()
    for observation in observations:
        if observation.platform != proof.platform or observation.is_wrapper:
            continue
        if any(ids.contains(name, observation.test) for name in names):
            statuses.add(observation.status)
    return statuses


def _fate(statuses: set[Status]) -> str:
    if not statuses:
        return "**did not run**"
    if any(status.is_failure for status in statuses):
        return "**ran and failed**"
    if Status.PASSED in statuses:
        return "ran and passed"
    return "**skipped itself**"


def not_run_warning(proofs: Sequence[RemovalProof], settings: BotSettings) -> str:
    """Of removals that are unproven, and that a run leaves out."""
    if not proofs:
        return ""
    names = [f"{code(proof.waiver.test)} on {_platform(proof)}" for proof in proofs]
    return (
        f"**Not run, and unproven**: {join_truncated(names)}. "
        f"{code(settings.word + ' verify')} runs unwaived tests where they need it."
    )


def proof_table(proofs: Sequence[RemovalProof]) -> str:
    if not proofs:
        return "This change unwaives no test."
    rows = [
        (code(proof.waiver.test), _platform(proof), proof.state, text(proof.evidence))
        for proof in proofs
    ]
    return table(("Test", "Platform", "State", "Evidence"), rows)


def _platform(proof: RemovalProof) -> str:
    return text("any" if proof.platform == UNNAMED else proof.platform)
