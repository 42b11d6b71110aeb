"""Runs the team's fixer, and reads its account of what it did."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from unwaive import ids
from unwaive.commands.review import wording
from unwaive.execution import launchers
from unwaive.execution.scratch import Scratch
from unwaive.lists.waiver import Waiver
from unwaive.project.project import Project
from unwaive.pytest_driver.launch import Limits
from unwaive.util.words import join_truncated

_LONGEST_SUMMARY = 72


@dataclass(frozen=True)
class FixerAccount:
    summary: str = ""
    root_cause: str = ""
    fix: str = ""
    failure: str = ""

    def title_for(self, project: Project, bug: str, waivers: Sequence[Waiver]) -> str:
        """A summary that is too long is replaced, never cut short."""
        summary = " ".join(self.summary.split())
        if not summary or len(summary) > _LONGEST_SUMMARY or wording.is_cut_off(summary):
            parts = ids.split(waivers[0].test)
            summary = (
                f"Fix {(parts.names or (parts.path,))[-1]}{' and others' * (len(waivers) > 1)}"
            )
        return project.titles.make(summary, "fix", bug)

    def completed(self, facts: Mapping[str, object], copy: Scratch, start: str) -> "FixerAccount":
        """Where the fixer said nothing, what is known stands in."""
        changed = join_truncated(
            [path.relative_to(copy.top).as_posix() for path in copy.git.changed_since(start)], 10
        )
        cause = f"The fixer gave none. The failure was: {facts['failure']}"
        found = f"\n\nBy bisection, {facts['bisect']}." if facts.get("culprit") else ""
        return replace(
            self,
            root_cause=(self.root_cause or cause) + found,
            fix=self.fix or f"Changes {changed}.",
        )


def run_fixer(copy: Scratch, facts: Mapping[str, object], limits: Limits) -> FixerAccount:
    project = copy.project
    dossier, answer = copy.top.parent / "dossier.json", copy.top.parent / "account.json"
    dossier.write_text(json.dumps(facts, indent=2), encoding="utf-8")
    answer.unlink(missing_ok=True)
    words = launchers.from_root(copy.source, project.settings.repair.command or ())
    command = [word.replace("{dossier}", str(dossier)) for word in words]
    env = {"UNWAIVE_DOSSIER": str(dossier), "UNWAIVE_ACCOUNT": str(answer)}
    with closing(launchers.local_launcher(project, limits)) as launcher:
        is_done, said = launcher.execute(command, project.root, env, math.inf)
    if not is_done:
        return FixerAccount(failure=said)
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        stated = json.loads(answer.read_bytes())
        return FixerAccount(
            *(
                str(stated.get(key) or "").replace("\0", "").strip()
                for key in ("summary", "root_cause", "fix")
            )
        )
    return FixerAccount()
