"""What the bot says. The first lines have the form that tools which read TensorRT-LLM's bot expect."""

from collections.abc import Iterable, Sequence

from unwaive import ids
from unwaive.bot.execution import Executed
from unwaive.bot.journal import JournalEntry
from unwaive.commands.review.result import RemovalProof
from unwaive.matrix.platforms import UNNAMED
from unwaive.project.project import Project
from unwaive.render.markdown import code, table, text
from unwaive.results.outcome import Status
from unwaive.settings.schema import BotSettings
from unwaive.util.words import join_truncated


def _job(note: JournalEntry) -> str:
    return f"unwaive `#{note.job}` [ {note.verb} ]"


def triggered(note: JournalEntry) -> str:
    return f"{_job(note)} triggered by Bot. Commit: `{note.commit[:7]}`"


def completed(note: JournalEntry, parts: Iterable[str]) -> str:
    if note.status == "ABORTED":
        return f"{_job(note)} was aborted. Commit: `{note.commit[:7]}`"
    state = "SUCCESS" if note.status == "SUCCESS" else "FAILURE"
    lines = f"{_job(note)} completed with state `{state}`. Commit: `{note.commit[:7]}`"
    if note.verb in ("run", "verify"):
        lines += f"\npipeline `#{note.job}`{' (Partly Tested)' * (not note.is_full)} completed with status: '{note.status}'"
    return "\n\n".join([lines, *filter(None, parts)])


def label_required(label: str, settings: BotSettings) -> str:
    kind = "Multi-GPU" if label == settings.multi_gpu_label else "Post-Merge"
    who = (
        join_truncated([code(login) for login in settings.approvers], 8)
        or "an administrator of this repository"
    )
    return f"**{kind} Label Required**: ask {who} to add the label {code(label)}, then repeat the command."


def of_stages(states: dict[str, str]) -> str:
    if not states:
        return "No stage had to run."
    rows = sorted(states.items(), key=lambda row: row[1] in ("passed", "reused"))
    return table(("Stage", "Result"), [(code(name), text(state)) for name, state in rows])


def of_unwaived(project: Project, proofs: Sequence[RemovalProof], done: Executed) -> str:
    """A green run does not show that a test ran, so this says it of each."""
    rows = []
    for proof in (proof for proof in proofs if proof.platform != "all"):
        paths = (
            project.tests.query_for(proof.waiver.test).paths
            if ids.has_arguments(proof.waiver.test)
            else ()
        )
        names = paths or [project.tests.rules.canonical(proof.waiver.test)]
        seen = {
            each.status
            for each in done.observations
            if each.platform == proof.platform
            and not each.is_wrapper
            and any(ids.contains(n, each.test) for n in names)
        }
        fate = (
            "ran and passed"
            if Status.PASSED in seen
            else "**skipped itself**"
            if seen
            else "**did not run**"
        )
        fate = "**ran and failed**" if any(status.is_failure for status in seen) else fate
        rows.append((code(proof.waiver.test), _platform(proof), fate, text(proof.evidence)))
    return (
        f"### Unwaived tests\n\n{table(('Test', 'Platform', 'In this run', 'Evidence'), rows)}"
        if rows
        else ""
    )


def of_proofs(proofs: Sequence[RemovalProof]) -> str:
    rows = [
        (code(proof.waiver.test), _platform(proof), proof.state, text(proof.evidence))
        for proof in proofs
    ]
    return (
        table(("Test", "Platform", "State", "Evidence"), rows)
        if rows
        else "This change unwaives no test."
    )


def _platform(proof: RemovalProof) -> str:
    return text("any" if proof.platform == UNNAMED else proof.platform)
