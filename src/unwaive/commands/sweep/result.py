"""What a sweep found, and the commit message for its edits."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unwaive.evidence.judgement import Judgement
from unwaive.inventory import marks
from unwaive.lists import edit
from unwaive.lists.in_force import Waivers
from unwaive.lists.waiver import Name, Waiver
from unwaive.project.project import Project
from unwaive.results.outcome import Revision
from unwaive.util.words import count


@dataclass
class SweepResult:
    judgements: list[Judgement]
    platform: str | None  # this machine's, if it ran tests
    revision: Revision
    tried: Sequence[str] = ()  # the platforms that ran tests
    rounds: int = 0
    attempts: int = 0
    written: Sequence[Path] = ()
    troubles: Sequence[str] = ()  # with the shared store
    notes: list[str] = field(default_factory=list)

    @property
    def edits(self) -> dict[Waiver, list[Name]]:
        return {
            judgement.waiver: judgement.replacement
            for judgement in self.judgements
            if judgement.replacement is not None
        }

    def new_contents(self, project: Project, waivers: Waivers) -> dict[Path, tuple[bytes, bytes]]:
        """Each file before and after the edits."""
        lines = {waiver: names for waiver, names in self.edits.items() if not waiver.mark}
        listed = waivers.list_file
        contents = (
            {listed.path: (listed.to_bytes(), edit.rewrite(listed, lines).to_bytes())}
            if lines
            else {}
        )
        return contents | marks.plan_removal(project, self.edits)[0]

    def headline(self) -> str:
        removed = sum(not names for names in self.edits.values())
        numbers = {"remove": removed, "narrow": len(self.edits) - removed}
        return " and ".join(
            f"{verb} {count(number, 'waiver')}" for verb, number in numbers.items() if number
        )

    def commit_message(self, project: Project) -> str:
        return f"{project.titles.make(self.headline().capitalize())}\n\n{self.account()}"

    def account(self) -> str:
        paragraphs = []
        for judgement in self.judgements:
            if judgement.replacement is None:
                continue
            waiver = judgement.waiver
            lines = [f"{'Narrowed' if judgement.replacement else 'Removed'}: {waiver.name}"]
            lines += [f"  to: {name!s}" for name in judgement.replacement]
            lines += [f"  waived for: {waiver.reason}"] if waiver.reason else []
            for sentence in judgement.evidence:
                lines += textwrap.wrap(
                    sentence,
                    100,
                    initial_indent="  ",
                    subsequent_indent="    ",
                    break_long_words=False,
                )
            paragraphs.append("\n".join(lines))
        return "\n\n".join(paragraphs) + "\n"
