"""Checks of a change's title and description."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from unwaive.commands.review.result import FIXED_BUT_WAIVED, ReviewFinding
from unwaive.inventory.commit_messages import bugs_fixed_by
from unwaive.lists.in_force import Waivers
from unwaive.project.project import Project
from unwaive.util.diagnostics import Severity
from unwaive.util.words import count, join_truncated

# A title does not end with these.
_DANGLING = re.compile(
    r"(\.\.\.|…|[,;:(]|\s-|\s(a|an|the|and|or|but|to|of|for|with|by|from|when|that|which|than"
    r"|because|instead|is|are|was|at|as|into|via|if|its|their|whose|using|without|between|while"
    r"|should|must|across|against|per|after|since|fixed in))$"
)
# A whole title may be the start of a sentence that goes on with one of these.
_STARTS_A_CLAUSE = (
    "and or but so because since as now after when which that to by for with on in from until"
).split()
_TAGS = re.compile(r"^(\[[^]]*\] *)+")
_UNTICKED = re.compile(r"^[ \t]*[-*][ \t]+\[ \][ \t]*(.*)", re.MULTILINE)
_STRUCK_OUT = re.compile(r"~~.*~~")
_HEADING = re.compile(r"^(?P<level>#{1,6})[ \t]+(?P<words>.*)", re.MULTILINE)
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_CODE_BLOCK = re.compile(r"^```.*?(^```|\Z)", re.MULTILINE | re.DOTALL)
_ENDING = 40  # characters of a title
_QUOTED_WORDS = 5


def is_cut_off(title: str, description: str = "") -> bool:
    """Whether the title seems to be the start of a longer sentence."""
    summary = _TAGS.sub("", title).strip()
    has_open_bracket = summary.count("(") > summary.count(")")
    has_open_quote = any(summary.count(quote) % 2 for quote in '`"')
    is_broken_off = len(summary) > _ENDING and _goes_on_in(description, summary[-_ENDING:])
    return bool(_DANGLING.search(summary) or has_open_bracket or has_open_quote or is_broken_off)


def _goes_on_in(description: str, ending: str) -> bool:
    """Whether the description has these words too, and no phrase ends with them."""
    words = " ".join(description.replace("`", "").split())
    pattern = re.escape(ending.replace("`", "")) + r"(?P<rest>\w| (?P<next_word>[a-z]\w*))"
    sequels = re.finditer(pattern, words)
    return any(sequel["next_word"] not in _STARTS_A_CLAUSE for sequel in sequels)


def prose_of(description: str) -> str:
    """Without a template's comments."""
    return _COMMENT.sub("", description.replace("\r", ""))


def check_title(project: Project, title: str | None, description: str) -> Iterator[ReviewFinding]:
    if title is not None and (form := project.titles.unmet_form(title)):
        yield _warning("title-format", f"the title must have the form {form}")
    if title and is_cut_off(title, description):
        last_words = " ".join(title.split()[-_QUOTED_WORDS:])
        yield _warning("title-truncated", f"the title seems cut off after: {last_words}")


def check_description(description: str | None) -> Iterator[ReviewFinding]:
    if description is None:
        return
    text = prose_of(description)
    if not text.strip():
        yield _warning("empty-description", "the description is empty; say why, and what was run")
    if empty := _empty_sections(text):
        yield _warning("empty-section", f"left empty in the description: {join_truncated(empty)}")
    boxes = map(str.strip, _UNTICKED.findall(text))
    if unticked := [box for box in boxes if not _STRUCK_OUT.fullmatch(box)]:
        yield _warning("unticked-box", f"not ticked: {join_truncated(unticked)}")


def unkept_promises(project: Project, titles: list[str], after: Waivers) -> Iterator[ReviewFinding]:
    """The bugs that the titles claim to fix, and whose waivers stay."""
    for bug in dict.fromkeys(bug for title in titles for bug in bugs_fixed_by(title)):
        if staying := [waiver for waiver in after.all if project.bugs.cites(waiver, bug)]:
            names = join_truncated([waiver.name for waiver in staying])
            number = count(len(staying), "waiver")
            message = f"this says that it fixes {bug}, but leaves its {number}: {names}"
            first = staying[0]
            finding = _warning(FIXED_BUT_WAIVED, message)
            yield finding._replace(test=first.test, path=first.path, line=first.line)


def _empty_sections(text: str) -> list[str]:
    """The headings that have neither words nor a subheading under them."""
    prose = _CODE_BLOCK.sub("code", text)
    headings = list(_HEADING.finditer(prose))
    empty = []
    for heading, following in zip_longest(headings, headings[1:]):
        body = prose[heading.end() : following.start() if following else None]
        has_subheading = following and len(following["level"]) > len(heading["level"])
        if not (body.strip() or has_subheading):
            empty.append(heading["words"].strip())
    return empty


def _warning(code: str, message: str) -> ReviewFinding:
    return ReviewFinding(code, Severity.WARNING, message)
