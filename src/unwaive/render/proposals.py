"""The descriptions of the pull requests that unwaive writes. They hold no box to tick."""

from collections.abc import Sequence

from unwaive.commands.repair.result import RepairResult
from unwaive.commands.sweep.result import SweepResult
from unwaive.evidence.judgement import Judgement
from unwaive.render.markdown import code, table, text


def evidence_table(judgements: Sequence[Judgement]) -> str:
    rows = [
        (
            code(judgement.waiver.name),
            "narrowed to " + ", ".join(code(str(name)) for name in judgement.replacement[:8])
            if judgement.replacement
            else "removed",
            text(judgement.waiver.reason or ""),
            "<br>".join(map(text, judgement.evidence)),
        )
        for judgement in judgements
        if judgement.replacement is not None
    ]
    return table(("Waiver", "Change", "Reason", "Evidence"), rows)


def describe_sweep(result: SweepResult) -> str:
    lead = f"These tests pass again at {result.revision}, often enough to rule out luck."
    return f"## Description\n\n{lead}\n\n## Evidence\n\n{evidence_table(result.judgements)}\n"


def describe_repair(repair: RepairResult) -> str:
    assert repair.account and repair.proof
    sections = {
        "Root cause": _paragraphs(repair.account.root_cause),
        "Fix": _paragraphs(repair.account.fix),
        "Evidence": f"{evidence_table(repair.proof.judgements)}\n\n{text(repair.related_tests)}".strip(),
        "Bug": text(repair.bug),
    }
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items()) + "\n"


def _paragraphs(words: str) -> str:
    return "\n\n".join(text(paragraph, 5000) for paragraph in words.split("\n\n"))
