"""Checks of a change's title and description."""

import re
from collections.abc import Iterator

from unwaive.commands.review.result import ReviewFinding
from unwaive.inventory.commit_messages import bugs_fixed_by
from unwaive.lists.in_force import Waivers
from unwaive.project.project import Project
from unwaive.util.diagnostics import Severity
from unwaive.util.words import count, join_truncated

_DANGLING = re.compile(
    r"(\.\.\.|…|[,;:(]|\s-|\s(a|an|the|and|or|but|to|of|for|with|by|from|when|that|which|than|because|instead|is))$"
)
_UNTICKED = re.compile(r"^[ \t]*[-*][ \t]+\[ \][ \t]*(.*)", re.MULTILINE)
_HEADING = re.compile(r"^(#{1,6})[ \t]+(.*)", re.MULTILINE)


def is_cut_off(title: str, description: str = "") -> bool:
    summary = re.sub(r"^(\[[^]]*\] *)+", "", title).strip()
    is_open = (
        summary.count("(") > summary.count(")") or summary.count("`") % 2 or summary.count('"') % 2
    )
    goes_on = len(summary) > 40 and re.search(re.escape(summary[-40:]) + r"\w", description)
    return bool(_DANGLING.search(summary) or is_open or goes_on)


def of_title(project: Project, title: str | None, description: str) -> Iterator[ReviewFinding]:
    if title is not None and (form := project.titles.unmet_form(title)):
        yield ReviewFinding(
            "title-format", Severity.WARNING, f"the title must have the form {form}"
        )
    if title and is_cut_off(title, description):
        yield ReviewFinding(
            "title-truncated", Severity.WARNING, f"the title seems cut off, at: {title[-40:]}"
        )


def of_description(description: str | None) -> Iterator[ReviewFinding]:
    if description is None:
        return
    text = re.sub(r"<!--.*?(-->|\Z)", "", description.replace("\r", ""), flags=re.DOTALL)
    if not text.strip():
        yield ReviewFinding(
            "empty-description",
            Severity.WARNING,
            "the description is empty; say why, and what was run",
        )
    prose = re.sub(r"(?ms)^```.*?(^```|\Z)", "code", text)
    headings = list(_HEADING.finditer(prose))
    empty = [
        heading[2].strip()
        for heading, after in zip(headings, [*headings[1:], None], strict=False)
        if not prose[heading.end() : after and after.start()].strip()
        and not (after and len(after[1]) > len(heading[1]))
    ]
    if empty:
        yield ReviewFinding(
            "empty-section",
            Severity.WARNING,
            f"left empty in the description: {join_truncated(empty)}",
        )
    boxes = [
        item.strip()
        for item in _UNTICKED.findall(text)
        if not re.fullmatch(r"~~.*~~", item.strip())
    ]
    if boxes:
        yield ReviewFinding(
            "unticked-box", Severity.WARNING, f"not ticked: {join_truncated(boxes)}"
        )


def unkept_promises(project: Project, titles: list[str], after: Waivers) -> Iterator[ReviewFinding]:
    for bug in dict.fromkeys(bug for title in titles for bug in bugs_fixed_by(title)):
        if staying := [waiver for waiver in after.all if project.bugs.cites(waiver, bug)]:
            names = join_truncated([waiver.name for waiver in staying])
            message = f"this says that it fixes {bug}, but leaves its {count(len(staying), 'waiver')}: {names}"
            yield ReviewFinding(
                "fixed-but-waived",
                Severity.WARNING,
                message,
                staying[0].test,
                after.path_of(staying[0]),
                staying[0].line,
            )
