"""TensorRT-LLM's titles and bug links."""

import re
from collections.abc import Iterable

from unwaive.lists.document import ListFile
from unwaive.presets.general import Customs
from unwaive.presets.tensorrt_llm.portability import lint_portability
from unwaive.util.diagnostics import Diagnostic

_NVBUG = re.compile(r"https?://(?:nvbugs|nvbugspro\.nvidia\.com/bug)/(\d+)", re.IGNORECASE)


class TensorRtCustoms(Customs):
    """The customs, as its pull request checks and its list have them."""

    title_pattern = r"\[(None|[A-Z0-9]+-\d+|#\d+|https://nvbugs/\d+)\] *\[[a-z0-9]+\] \S(.*\S)?"
    title_form = "[TICKET or None][type] Summary"
    pins_unlinked = True
    has_run_comment = True

    def title(self, summary: str, kind: str, bug: str | None) -> str:
        nvbug = _NVBUG.match(bug or "")
        ticket = f"https://nvbugs/{nvbug[1]}" if nvbug else "None"
        return f"[{ticket}][{kind}] {summary}"

    def bug_key(self, link: str) -> str:
        nvbug = _NVBUG.match(link)
        return f"nvbugs/{nvbug[1]}" if nvbug else super().bug_key(link)

    def lint(self, document: ListFile) -> Iterable[Diagnostic]:
        return lint_portability(document)
