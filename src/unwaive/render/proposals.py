"""The descriptions of the pull requests that unwaive writes. They hold no box to tick."""

from collections.abc import Sequence

from unwaive.commands.repair.result import Repair
from unwaive.commands.sweep.result import SweepResult
from unwaive.evidence.judgement import Finding
from unwaive.lists.waiver import scoped
from unwaive.render.markdown import code, table, text


def evidence_table(findings: Sequence[Finding]) -> str:
    rows = [
        (
            code(finding.waiver.name),
            "narrowed to " + ", ".join(code(scoped(*name)) for name in finding.replacement[:8])
            if finding.replacement
            else "removed",
            text(finding.waiver.reason or ""),
            "<br>".join(map(text, finding.evidence)),
        )
        for finding in findings
        if finding.replacement is not None
    ]
    return table(("Waiver", "Change", "Reason", "Evidence"), rows)


def of_sweep(result: SweepResult) -> str:
    lead = f"These tests pass again at {result.revision}, often enough to rule out luck."
    return f"## Description\n\n{lead}\n\n## Evidence\n\n{evidence_table(result.findings)}\n"


def of_repair(repair: Repair) -> str:
    assert repair.account and repair.proof
    sections = {
        "Root cause": _paragraphs(repair.account.root_cause),
        "Fix": _paragraphs(repair.account.fix),
        "Evidence": f"{evidence_table(repair.proof.findings)}\n\n{text(repair.related_tests)}".strip(),
        "Bug": text(repair.bug),
    }
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in sections.items()) + "\n"


def _paragraphs(words: str) -> str:
    return "\n\n".join(text(paragraph, 5000) for paragraph in words.split("\n\n"))
